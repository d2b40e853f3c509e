"""Frozen pretrained models, which turn each image into features once."""
