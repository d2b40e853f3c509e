"""A data set's pixels as a run trains on them. Whatever is measured here is measured on training images alone."""

from dataclasses import dataclass

import numpy as np

from cl_sweeps.data.images import Dataset


@dataclass(frozen=True)
class Prepared:
    pixels: np.ndarray  # (N, height, width, channels), uint8
    key: str  # equal keys mean equal pixels
    levels: list[float] | None  # the values that became 0 and 255, for data of more than 8 bits
    mean: list[float]  # per channel, for pixels in [0, 1]
    std: list[float]


def prepare(dataset: Dataset, held_out: dict[str, np.ndarray]) -> Prepared:
    return Prepared(dataset.pixels, dataset.digest, None, dataset.mean, dataset.std)
