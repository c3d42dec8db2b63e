"""Chess: its rules, its notation and its input planes."""
