"""Where a step gets its images: a bank holds them with their labels, and hands out batches."""

from typing import Protocol
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.data.augment import Augmenter, Normaliser
from cl_sweeps.data.images import Dataset
from cl_sweeps.data.levels import prepare
from cl_sweeps.data.scenarios.scenario import Scenario
from cl_sweeps.settings import Transform

# Runs that share a device share their pixels.
_uploaded: WeakValueDictionary[tuple[str, torch.device], Tensor] = WeakValueDictionary()


class Bank(Protocol):
    labels: Tensor  # (N,), as output numbers
    normaliser: Normaliser

    def take(self, indices: Tensor) -> Tensor:
        """These images, in the form in which they are stored."""

    def inputs(self, taken: Tensor, views: Tensor | None) -> Tensor:
        """Taken images as a network reads them: (B, C, H, W), normalised, and augmented if there are views."""

    def raw(self, indices: Tensor) -> Tensor:
        """(B, C, H, W), with values from 0 to 1."""


class ImageBank:
    """A whole data set on the device, as bytes."""

    def __init__(self, pixels: Tensor, labels: Tensor, augmenter: Augmenter, levels: list[float] | None) -> None:
        self.pixels = pixels  # (N, H, W, C) uint8
        self.labels = labels
        self.augmenter = augmenter
        self.normaliser = augmenter.normaliser
        self.levels = levels  # the values that became 0 and 255, for data of more than 8 bits
        self.shape = tuple(pixels.shape[1:])

    @staticmethod
    def of(dataset: Dataset, scenario: Scenario, transform: Transform, device: torch.device) -> "ImageBank":
        prepared = prepare(dataset, scenario.held_out)
        if (pixels := _uploaded.get((prepared.key, device))) is None:
            pixels = _uploaded[prepared.key, device] = torch.from_numpy(prepared.pixels).to(device)
        shape = prepared.pixels.shape[1:]
        mean = transform.mean or (prepared.mean if transform.standardise else [0.0] * shape[2])
        std = transform.std or (prepared.std if transform.standardise else [1.0] * shape[2])
        augmenter = Augmenter(shape, pad=transform.pad, flip=transform.flip, mean=mean, std=std, device=device)
        labels = torch.from_numpy(scenario.labels).to(device)
        if scenario.pixel_table is not None:
            return MovedPixelBank(pixels, labels, augmenter, prepared.levels, scenario.pixel_table)
        return ImageBank(pixels, labels, augmenter, prepared.levels)

    def draw_views(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """A random crop and flip for each of so many images."""
        return self.augmenter.draw_views(shape, rng)

    def take(self, indices: Tensor) -> Tensor:
        return self.pixels.index_select(0, indices)

    def inputs(self, taken: Tensor, views: Tensor | None) -> Tensor:
        return self.augmenter.apply(taken, views)

    def raw(self, indices: Tensor) -> Tensor:
        return self.take(indices).permute(0, 3, 1, 2) / 255


class MovedPixelBank(ImageBank):
    """One copy of N images for all of a stream's made domains. Index d * N + i is image i as domain d shows it."""

    def __init__(
        self, pixels: Tensor, labels: Tensor, augmenter: Augmenter, levels: list[float] | None, table: np.ndarray
    ) -> None:
        """`table` is the scenario's `pixel_table`."""
        super().__init__(pixels, labels, augmenter, levels)
        self.rows = pixels.flatten(1)
        self.has_black = bool(table.max() == table.shape[1])
        channels = self.shape[2]
        places = (table[:, :, None] * channels + np.arange(channels)).reshape(len(table), -1)
        self.places = torch.from_numpy(places).to(pixels.device)  # (domains, H * W * C)
        by_channel = self.normaliser.shift, self.normaliser.byte_scale
        self.shift, self.scale = (values.view(-1).expand(self.shape).contiguous() for values in by_channel)

    def take(self, indices: Tensor) -> Tensor:
        count = len(self.rows)
        rows = self.rows.index_select(0, indices % count)
        if self.has_black:
            rows = F.pad(rows, (0, self.shape[2]))
        return rows.gather(1, self.places.index_select(0, indices // count)).view(-1, *self.shape)

    def inputs(self, taken: Tensor, views: Tensor | None) -> Tensor:
        if views is not None and self.augmenter.view_count > 1:
            return super().inputs(taken, views)
        return torch.addcmul(self.shift, taken, self.scale).permute(0, 3, 1, 2)  # several times as fast as broadcasting


class OneBatch:
    """Normalised images that a finished model is asked about. They are handed out whole, and have no true labels."""

    def __init__(self, images: Tensor, normaliser: Normaliser) -> None:
        self.images = images
        self.normaliser = normaliser
        self.labels = torch.zeros(images.shape[0], dtype=torch.int64, device=images.device)

    def take(self, indices: Tensor) -> Tensor:
        return self.images

    def inputs(self, taken: Tensor, views: Tensor | None) -> Tensor:
        return taken

    def raw(self, indices: Tensor) -> Tensor:
        return self.normaliser.undo(self.images)
