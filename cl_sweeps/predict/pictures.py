"""Image files, Pillow images and arrays, brought to the form in which a run read its own images."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cl_sweeps.data import depth
from cl_sweeps.data.originals import colour_picture, file_picture
from cl_sweeps.data.readers.arrays import channels_last
from cl_sweeps.data.readers.decode import decode_to, file_ranges, fit, for_each_file, resize
from cl_sweeps.data.readers.deep_files import FLOATS, INTEGERS, deep_form
from cl_sweeps.errors import SettingError

Picture = str | Path | Image.Image | np.ndarray
Pictures = np.ndarray | Iterable[Picture] | Picture

WHOLE_RANGE = {INTEGERS: (0.0, 65_535.0), FLOATS: (0.0, 1.0)}


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SettingError(f"{error}.") from None


def as_pair(levels: list[float] | None) -> depth.Levels | None:
    return (levels[0], levels[1]) if levels else None


def is_batch(images: Pictures) -> bool:
    """Whether it is one array of numbers. One colour image could pass for many thin grey ones, so it is refused."""
    if not isinstance(images, np.ndarray) or images.dtype.kind in "UO":
        return False
    if images.ndim < 3 or (images.ndim == 3 and images.shape[2] in (1, 3, 4)):
        raise SettingError("images is one image. Pass a batch, such as images[None].")
    return True


def each_image(images: Pictures) -> Iterator[Picture]:
    if isinstance(images, str | Path | Image.Image):
        images = [images]
    elif is_batch(images):
        with plain_errors():
            images = channels_last(np.asarray(images), "images")
    return iter(images)


# For a run with an encoder


def full_size(image: Picture, levels: list[float] | None) -> Image.Image:
    """Upright and in 8-bit colour. `levels` are the values that the run took for black and white in deep images."""
    scale = as_pair(levels)
    with plain_errors():
        if isinstance(image, str | Path):
            _, by_form = file_levels([str(image)], scale)
            return for_each_file([str(image)], lambda i, opened: file_picture(opened, by_form))[0]
        if isinstance(image, Image.Image):
            image = ImageOps.exif_transpose(image)
            if not deep_form(image):
                return file_picture(image, {})
        array = checked_array(np.asarray(image)[None], scale)
        return colour_picture((array if array.dtype == np.uint8 or not scale else depth.to_bytes(array, scale))[0])


# For a run on pixels


def to_pixels(images: Pictures, shape: tuple[int, ...], levels: list[float] | None) -> np.ndarray:
    """Bytes of shape (N, *shape). `levels` are as for `full_size`."""
    with plain_errors():
        if is_batch(images):
            return from_array(np.array(images), shape, as_pair(levels))
        return from_list(list(each_image(images)), shape, as_pair(levels))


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
    ranges, by_form = file_levels(paths, levels)
    if by_form and levels and not is_usual(levels):
        return depth.scaled(decode_to(shape, paths, None), ranges, levels)
    return decode_to(shape, paths, by_form)


def from_array(array: np.ndarray, shape: tuple[int, ...], levels: depth.Levels | None) -> np.ndarray:
    array = checked_array(array, levels)
    if array.dtype == np.uint8 or levels is None:
        return resize(array, shape)
    if is_usual(levels):
        return resize(depth.to_bytes(array, levels), shape)
    return depth.to_bytes(resize(array, shape), levels)


# For both


def file_levels(paths: list[str], levels: depth.Levels | None) -> tuple[np.ndarray, dict[str, depth.Levels]]:
    """The files' ranges, and black and white for each form of deep file. The latter is empty if none is deep."""
    if folder := next((path for path in paths if Path(path).is_dir()), None):
        raise ValueError(f"images: {folder} is a folder. Give its files, such as sorted(folder.glob('*.jpg'))")
    ranges = file_ranges(paths)
    deep = depth.is_deep(ranges)
    if not deep.any():
        return ranges, {}
    if levels is not None:
        depth.check_scale(ranges[deep], levels, "images")
        return ranges, dict.fromkeys(WHOLE_RANGE, levels)
    forms = for_each_file(paths, lambda i, image: deep_form(image))
    for path, form, row in zip(paths, forms, ranges, strict=True):
        if form and (row[depth.LOWEST] < 0 or row[depth.HIGHEST] > WHOLE_RANGE[form][1]):
            raise ValueError(f"images: the values of {path} are neither 16-bit integers nor floats from 0 to 1")
    return ranges, WHOLE_RANGE


def checked_array(array: np.ndarray, levels: depth.Levels | None) -> np.ndarray:
    """(N, height, width, channels), with values that the run's levels suit."""
    if array.dtype != np.uint8 and levels is None:
        raise ValueError(f"images must be uint8 or paths of files, not {array.dtype}")
    array = np.ascontiguousarray(channels_last(array, "images"))
    if array.dtype != np.uint8 and levels is not None:
        try:
            ranges = depth.ranges_of(array)
        except ValueError as error:
            raise ValueError(f"images cannot be read: {error}") from None
        depth.check_scale(ranges, levels, "images")
    return array
