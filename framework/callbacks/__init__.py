"""The state that callbacks see, the callback table, and the built-in tables."""
