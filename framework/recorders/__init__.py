"""The tables that show and store a run."""
