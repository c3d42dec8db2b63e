"""Playing Go with a checkpoint: over GTP, in a match, or to review a game."""
