"""A controller's logs: tables with a row for each step."""
