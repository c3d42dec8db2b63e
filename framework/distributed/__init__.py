"""Runs of several processes in lockstep, and of workers that run ahead."""
