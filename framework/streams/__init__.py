"""The sources of batches that feed the loop."""
