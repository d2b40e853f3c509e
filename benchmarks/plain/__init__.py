"""Float32 PyTorch loops that work as the papers' code does. They share only data and settings with the product."""
