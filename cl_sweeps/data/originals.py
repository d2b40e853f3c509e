"""A data set's images at their full resolution, one at a time, each with a key for its content."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from PIL import Image, ImageOps

from cl_sweeps.data import depth
from cl_sweeps.data.images import Dataset
from cl_sweeps.data.levels import held_mask, measure_levels
from cl_sweeps.data.readers.decode import file_digest, opaque
from cl_sweeps.data.readers.deep_files import FLOATS, INTEGERS, deep_form, deep_values
from cl_sweeps.errors import SettingError


def colour_picture(pixels: np.ndarray) -> Image.Image:
    """From bytes of shape (height, width, 1 or 3)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")


def file_picture(image: Image.Image, levels: Mapping[str, depth.Levels]) -> Image.Image:
    """An opened file, upright and in 8-bit colour. `levels` are black and white in each form of deep file."""
    if form := deep_form(image):
        return colour_picture(depth.to_bytes(deep_values(image), levels[form]))
    return opaque(ImageOps.exif_transpose(image)).convert("RGB")


class Originals:
    def __init__(self, dataset: Dataset, held_out: dict[str, np.ndarray], levels: list[float] | None = None) -> None:
        """`levels` are black and white in images of more than 8 bits. If not given, the training images decide."""
        self.dataset = dataset
        ranges = dataset.depth.ranges
        self.levels = (levels[0], levels[1]) if levels else dataset.depth.levels
        if self.levels is None and ranges is not None:
            self.levels = measure_levels(ranges, held_mask(dataset, held_out))
        self.file_levels = dataset.file_levels or {}
        if self.levels and dataset.file_levels != {} and self.levels != dataset.depth.levels:
            self.file_levels = dict.fromkeys((INTEGERS, FLOATS), self.levels)

    @cached_property
    def pixels(self) -> np.ndarray:
        """The bytes of a data set that came as arrays."""
        pixels, ranges = self.dataset.pixels, self.dataset.depth.ranges
        return pixels if ranges is None or self.levels is None else depth.scaled(pixels, ranges, self.levels)

    def keys(self, indices: Sequence[int] | np.ndarray) -> np.ndarray:
        """(N, 32) bytes. Equal keys mean equal pictures."""
        if self.dataset.files is None:
            rows, context = self.pixels, str(self.pixels.shape[1:])
        else:
            levels = sorted((form, list(pair)) for form, pair in self.file_levels.items())
            rows, context = self.dataset.pixels, f"file {levels}"
        rows = np.asarray(rows)  # a memory map is slow to index
        digests = b"".join(hashlib.sha256(context.encode() + rows[i].tobytes()).digest() for i in indices)
        return np.frombuffer(digests, dtype=np.uint8).reshape(len(indices), 32)

    def picture(self, index: int) -> Image.Image:
        if self.dataset.files is None:
            return colour_picture(self.pixels[index])
        path = self.dataset.files[index]
        try:
            with Image.open(path) as image:
                picture = file_picture(image, self.file_levels)
            unchanged = file_digest(path) == self.dataset.pixels[index].tobytes()
        except Exception as error:  # Pillow's plugins raise a dozen kinds for a damaged file
            raise SettingError(
                f"{path} cannot be read ({error}). Remove it, or save it again as PNG or JPEG."
            ) from None
        if not unchanged:
            raise SettingError(f"{path} has changed since the sweep was launched. Run the command again.")
        return picture
