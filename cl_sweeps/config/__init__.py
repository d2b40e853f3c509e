"""From what a user types to the settings of each run."""
