"""What makes a step fast on a GPU. None of it changes a result."""
