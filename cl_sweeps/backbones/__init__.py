"""Backbones, each cut in two halves so that IDER can feed a prediction back in between."""
