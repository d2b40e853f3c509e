"""A data set's pixels as a run trains on them. Whatever is measured here is measured on training images alone."""

import hashlib
from dataclasses import dataclass

import numpy as np
from boltons.cacheutils import LRU

from cl_sweeps.data import depth
from cl_sweeps.data.images import Dataset


@dataclass(frozen=True)
class Prepared:
    pixels: np.ndarray  # (N, height, width, channels), uint8
    key: str  # equal keys mean equal pixels
    levels: list[float] | None  # the values that became 0 and 255, for data of more than 8 bits
    mean: list[float]  # per channel, for pixels in [0, 1]
    std: list[float]


_recent = LRU(max_size=2)


def prepare(dataset: Dataset, held_out: dict[str, np.ndarray]) -> Prepared:
    """`held_out` holds the indices of the test and validation images, which may come from the training split."""
    held = held_mask(dataset, held_out)
    key = dataset.digest, dataset.validation_digest, dataset.depth.levels, hashlib.sha256(held.data).digest()
    if (prepared := _recent.get(key)) is None:
        prepared = _recent[key] = measure(dataset, held)
    return prepared


def held_mask(dataset: Dataset, held_out: dict[str, np.ndarray]) -> np.ndarray:
    """For each image of the training split, whether it is held out."""
    held = np.zeros(len(dataset.labels), dtype=bool)
    for indices in held_out.values():
        held[indices % len(held)] = True  # a made domain's indices count on past the data set's
    return held[: dataset.train_count]


def measure_levels(ranges: np.ndarray, held: np.ndarray) -> depth.Levels:
    sample = ranges[np.flatnonzero(~held)]
    if not depth.is_deep(sample).any():  # then the levels touch no training image
        sample = ranges
    return depth.measure(sample[depth.is_deep(sample)])


def measure(dataset: Dataset, held: np.ndarray) -> Prepared:
    pixels, levels, ranges = dataset.pixels, dataset.depth.levels, dataset.depth.ranges
    key = dataset.digest + (dataset.validation_digest or "")
    if ranges is None:
        counts = np.array(dataset.histogram)
    else:
        levels = measure_levels(ranges, held)
        pixels, key = depth.scaled(pixels, ranges, levels), f"{key} {levels}"
        counts = histogram(pixels[: dataset.train_count])
    counts -= histogram(pixels[np.flatnonzero(held)])
    return Prepared(pixels, key, list(levels) if levels else None, *mean_and_deviation(counts))


def histogram(pixels: np.ndarray) -> np.ndarray:
    """(channels, 256): how often each level occurs."""
    counts = np.zeros((pixels.shape[-1], 256), dtype=np.int64)
    for rows in depth.chunks(pixels):  # bincount widens its input to 64 bits
        counts += [np.bincount(channel, minlength=256) for channel in pixels[rows].reshape(-1, len(counts)).T]
    return counts


def mean_and_deviation(counts: np.ndarray) -> tuple[list[float], list[float]]:
    levels, total = np.arange(256) / 255, counts[0].sum()
    mean = counts @ levels / total
    std = np.sqrt((counts @ levels**2 / total - mean**2).clip(min=1e-6))
    return mean.round(4).tolist(), std.round(4).tolist()
