"""Heads, and further ways to predict."""
