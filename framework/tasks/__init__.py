"""Joins a bundle to a forward model: options, recipes and the built-in jobs."""
