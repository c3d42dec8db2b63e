"""The Learner, its optimizers and its statistics."""
