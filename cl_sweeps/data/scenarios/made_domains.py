"""Domains that are made by moving the pixels of one set of images, as in Permuted and Rotated MNIST.

A domain is a row of a table: for each pixel that is shown, its place in the original. The number of pixels stands for
a black one. The protocol is that of Buzzega et al. (NeurIPS 2020): the first task is permuted or rotated too, and the
angles are not sorted.
"""

import numpy as np
from PIL import Image

from cl_sweeps.seeds import generator
from cl_sweeps.settings import MadeDomains


def draw(settings: MadeDomains, count: int, height: int, width: int) -> tuple[list[str], np.ndarray]:
    """The domains' names, and their table of shape (count, height * width). More domains leave the first the same."""
    names, rows = [], []
    for number in range(1, count + 1):
        rng = generator(settings.seed, settings.kind, number)
        if settings.kind == "permuted":
            names.append(f"permutation {number}")
            rows.append(rng.permutation(height * width))
        else:
            degrees = rng.uniform(0, 180)
            names.append(f"rotation {number} ({degrees:.0f}°)")
            rows.append(rotation(degrees, height, width))
    return names, np.stack(rows).astype(np.int64)


def rotation(degrees: float, height: int, width: int) -> np.ndarray:
    """Anticlockwise about the centre, by nearest neighbour."""
    places = Image.fromarray(np.arange(height * width, dtype=np.int32).reshape(height, width))
    return np.asarray(places.rotate(degrees, Image.Resampling.NEAREST, fillcolor=height * width)).ravel()
