"""All that knows Go: training on records, self-play, GTP, matches and reviews."""
