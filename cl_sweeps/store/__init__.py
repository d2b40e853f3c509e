"""The results folder: its layout, what names a run, and its formats."""
