"""Methods that learn from the previous task's network."""
