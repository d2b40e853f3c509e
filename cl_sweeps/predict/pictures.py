"""Image files and arrays, brought to the form in which a run stored its own images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cl_sweeps.data.readers.arrays import channels_last
from cl_sweeps.data.readers.decode import decode_to, resize
from cl_sweeps.errors import SettingError

Pictures = np.ndarray | Sequence[str | Path] | str | Path


def to_pixels(images: Pictures, shape: tuple[int, ...], levels: list[float] | None) -> np.ndarray:
    if isinstance(images, str | Path):
        images = [images]
    if len(images) and isinstance(images[0], str | Path):
        return decode_to(shape, [str(path) for path in images])
    array = np.array(images)
    if array.dtype != np.uint8:
        raise SettingError(f"images must be uint8 or paths of files, not {array.dtype}.")
    if array.shape == shape:
        raise SettingError("images is one image. Pass a batch, such as images[None].")
    try:
        return resize(np.ascontiguousarray(channels_last(array, "images")), shape)
    except ValueError as error:
        raise SettingError(f"{error}.") from None
