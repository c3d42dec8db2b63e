"""The loop, the assembly of a run, and signals."""
