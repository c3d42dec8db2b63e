"""Recorded data: data sets, archives, episodes, and their shuffling."""
