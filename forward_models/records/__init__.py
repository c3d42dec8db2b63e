"""Records of any game: reading them, indexing them, and making batches of them."""
