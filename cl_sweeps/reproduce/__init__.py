"""The papers' studies: running them, judging their results, and keeping those results for the docs."""
