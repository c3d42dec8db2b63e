"""Tree search. It knows a game only as a BatchedGame."""
