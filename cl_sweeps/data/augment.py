"""Crop, flip and normalise a batch on the device, in a few kernels whatever its size."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Normaliser(nn.Module):
    """Per channel, (value - mean) / std, for (B, C, H, W) images with values from 0 to 1."""

    scale: Tensor
    byte_scale: Tensor
    shift: Tensor

    def __init__(self, mean: list[float], std: list[float], device: torch.device) -> None:
        super().__init__()
        self.mean, self.std = mean, std
        self.register_buffer("scale", (1 / torch.tensor(std)).view(-1, 1, 1).to(device), persistent=False)
        self.register_buffer("byte_scale", self.scale / 255, persistent=False)
        self.register_buffer("shift", -torch.tensor(mean).view(-1, 1, 1).to(device) * self.scale, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return torch.addcmul(self.shift, images, self.scale).contiguous(memory_format=torch.channels_last)

    def from_bytes(self, images: Tensor) -> Tensor:
        """The same for values from 0 to 255."""
        return torch.addcmul(self.shift, images, self.byte_scale)

    def undo(self, images: Tensor) -> Tensor:
        return (images - self.shift) / self.scale


class Augmenter:
    """A view is one number for a crop and a flip, drawn on the host; `apply` turns views into images."""

    def __init__(
        self, shape: tuple[int, ...], *, pad: int, flip: bool, mean: list[float], std: list[float], device: torch.device
    ) -> None:
        height, width, _ = shape
        self.pad = pad
        self.normaliser = Normaliser(mean, std, device)
        self.offsets = 2 * pad + 1
        self.view_count = self.offsets**2 * (2 if flip else 1)
        view = torch.arange(self.view_count)[:, None]
        top, left, flipped = view % self.offsets, view // self.offsets % self.offsets, view >= self.offsets**2
        columns = torch.arange(width)
        # (views, height) and (views, width): a pixel's place in the padded image is the sum of the two.
        self.row_starts = ((top + torch.arange(height)) * (width + 2 * pad)).to(device)
        self.columns = (left + torch.where(flipped, columns.flip(0), columns)).to(device)

    def draw_views(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.integers(self.view_count, size=shape)

    def apply(self, pixels: Tensor, views: Tensor | None) -> Tensor:
        """(B, H, W, C) uint8 to normalised (B, C, H, W) float32 in channels_last; unchanged if `views` is None."""
        if views is not None and self.view_count > 1:
            count, _, _, channels = pixels.shape
            padded = F.pad(pixels, (0, 0, self.pad, self.pad, self.pad, self.pad)).view(count, -1, channels)
            places = self.row_starts.index_select(0, views)[:, :, None] + self.columns.index_select(0, views)[:, None]
            pixels = padded.gather(1, places.view(count, -1, 1).expand(-1, -1, channels)).view(pixels.shape)
        return self.normaliser.from_bytes(pixels.permute(0, 3, 1, 2))
