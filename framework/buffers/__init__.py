"""Storage for replay and for rollouts."""
