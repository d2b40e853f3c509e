"""Mirroring runs to Weights & Biases."""
