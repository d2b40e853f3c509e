"""Methods that learn from stored images."""
