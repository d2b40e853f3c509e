"""Ways to deal a data set out into tasks."""
