"""Checkpoints, run folders, and moving tensors to a device."""
