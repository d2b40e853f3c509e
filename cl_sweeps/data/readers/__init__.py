"""Images and labels, from the forms that people keep them in."""
