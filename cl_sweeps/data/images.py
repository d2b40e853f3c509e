"""A labelled image collection, in the one form that every source is read into."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Images:
    """Training images first, then test images. With no test images, the scenario holds some out."""

    pixels: np.ndarray  # (N, height, width, channels), uint8
    labels: np.ndarray  # (N,), int64 positions in `classes`
    train_count: int
    classes: list[str]


@dataclass(frozen=True)
class Dataset(Images):
    """Images with what is computed from them once."""

    digest: str
    mean: list[float]  # per channel, over the training images, for pixels in [0, 1]
    std: list[float]
