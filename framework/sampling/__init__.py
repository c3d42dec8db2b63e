"""How batches and actions are drawn."""
