"""Strategy classes that exist only in a notebook or a script."""
