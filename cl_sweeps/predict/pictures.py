"""Image files, Pillow images and arrays, brought to the form in which a run stored its own images."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cl_sweeps.data import depth
from cl_sweeps.data.readers.arrays import channels_last
from cl_sweeps.data.readers.decode import decode_to, file_ranges, fit, for_each_file, resize
from cl_sweeps.data.readers.deep_files import FLOATS, INTEGERS, deep_form
from cl_sweeps.errors import SettingError

Picture = str | Path | Image.Image | np.ndarray
Pictures = np.ndarray | Iterable[Picture] | Picture

WHOLE_RANGE = {INTEGERS: (0.0, 65_535.0), FLOATS: (0.0, 1.0)}


def to_pixels(images: Pictures, shape: tuple[int, ...], levels: list[float] | None) -> np.ndarray:
    """Bytes of shape (N, *shape). `levels` are the values that the run took for black and white in deep images."""
    if isinstance(images, str | Path | Image.Image):
        images = [images]
    scale = (levels[0], levels[1]) if levels else None
    try:
        if isinstance(images, np.ndarray) and images.dtype.kind not in "UO":
            return from_array(np.array(images), shape, scale)
        return from_list(list(images), shape, scale)
    except ValueError as error:
        raise SettingError(f"{error}.") from None


def from_list(images: list[Picture], shape: tuple[int, ...], levels: depth.Levels | None) -> np.ndarray:
    if not images:
        raise ValueError("images is empty")
    paths = [str(image) for image in images if isinstance(image, str | Path)]
    if len(paths) == len(images):
        return from_files(paths, shape, levels)
    if paths:
        raise ValueError("images has both paths and pictures. Give one kind at a time")
    arrays = [from_pillow(image, shape) if isinstance(image, Image.Image) else np.asarray(image) for image in images]
    if len({(array.shape, array.dtype) for array in arrays}) == 1:
        return from_array(np.stack(arrays), shape, levels)
    return np.concatenate([from_array(array[None], shape, levels) for array in arrays])


def from_pillow(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    """As its file would be read. Its bare array may hold a palette's indices or CMYK, or lie on its side."""
    upright = ImageOps.exif_transpose(image)
    return np.atleast_3d(np.asarray(upright)) if deep_form(upright) else fit(upright, shape)


def is_usual(levels: depth.Levels) -> bool:
    """Images on a usual scale became bytes before they were resized, and others after."""
    return levels[0] == 0 and levels[1] in depth.USUAL_WHITES


def from_files(paths: list[str], shape: tuple[int, ...], levels: depth.Levels | None) -> np.ndarray:
    if folder := next((path for path in paths if Path(path).is_dir()), None):
        raise ValueError(f"images: {folder} is a folder. Give its files, such as sorted(folder.glob('*.jpg'))")
    ranges = file_ranges(paths)
    deep = depth.is_deep(ranges)
    if not deep.any():
        return decode_to(shape, paths, {})
    if levels is None:
        forms = for_each_file(paths, lambda i, image: deep_form(image))
        for path, form, row in zip(paths, forms, ranges, strict=True):
            if form and (row[depth.LOWEST] < 0 or row[depth.HIGHEST] > WHOLE_RANGE[form][1]):
                raise ValueError(f"images: the values of {path} are neither 16-bit integers nor floats from 0 to 1")
        return decode_to(shape, paths, WHOLE_RANGE)
    depth.check_scale(ranges[deep], levels, "images")
    if is_usual(levels):
        return decode_to(shape, paths, dict.fromkeys(WHOLE_RANGE, levels))
    return depth.scaled(decode_to(shape, paths, None), ranges, levels)


def from_array(array: np.ndarray, shape: tuple[int, ...], levels: depth.Levels | None) -> np.ndarray:
    if array.dtype != np.uint8 and levels is None:
        raise ValueError(f"images must be uint8 or paths of files, not {array.dtype}")
    if array.shape == shape:
        raise ValueError("images is one image. Pass a batch, such as images[None]")
    array = np.ascontiguousarray(channels_last(array, "images"))
    if array.dtype == np.uint8 or levels is None:
        return resize(array, shape)
    try:
        ranges = depth.ranges_of(array)
    except ValueError as error:
        raise ValueError(f"images cannot be read: {error}") from None
    depth.check_scale(ranges, levels, "images")
    if is_usual(levels):
        return resize(depth.to_bytes(array, levels), shape)
    return depth.to_bytes(resize(array, shape), levels)
