"""Times cl_sweeps against plain PyTorch loops and Avalanche. Run `python -m benchmarks --help`."""
