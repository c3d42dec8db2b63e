"""`--compile`: records what ordinary code asks of torch, compiles that, and replays it without the code."""
