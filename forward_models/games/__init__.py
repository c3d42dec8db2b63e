"""Games of two players, with full information and no chance."""
