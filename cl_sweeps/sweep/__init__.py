"""From a command line to finished runs in a store."""
