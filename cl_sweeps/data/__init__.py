"""From files to tasks: sources, the decode cache, scenarios and augmentation."""
