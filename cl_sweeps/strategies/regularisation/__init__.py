"""Penalties on the weights, and changes to the cross-entropy."""
