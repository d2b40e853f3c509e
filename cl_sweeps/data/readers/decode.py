"""Image files, of whatever size and mode, to one array."""

import hashlib
import math
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
from joblib import cpu_count
from PIL import ExifTags, Image, ImageOps

from cl_sweeps.data.depth import Depth, Levels, ranges_of, settle, shallow_ranges, to_bytes
from cl_sweeps.data.images import check_memory
from cl_sweeps.data.readers.deep_files import deep_form, deep_values, is_deep_colour
from cl_sweeps.errors import SettingError

MIN_SIDE = 16  # smaller images would reach the backbones' last BatchNorm as a single value
MAX_KEPT_SIDE = 128
REDUCED_SIDE = 64
CHUNK = 64  # files per task of a thread
LUMA = np.array([0.299, 0.587, 0.114])  # the weights of Pillow's own conversion to grey
SHRINK = "Set a smaller data.image_size, or use fewer images"

T = TypeVar("T")


def decode_files(
    paths: Sequence[str], train_count: int, image_size: int | None = None, network_size: int | None = None
) -> tuple[np.ndarray, Depth]:
    """(N, height, width, channels). The first `train_count` images decide the size, and whether all are grey."""
    if image_size:
        check_memory(len(paths) * image_size**2, SHRINK)
    headers = for_each_file(paths, lambda i, image: (deep_form(image), is_grey(image), upright_size(image)))
    forms, grey, sizes = zip(*headers, strict=True)
    size = (image_size, image_size) if image_size else common_size(np.array(sizes[:train_count]), network_size)
    shape = (*size, 1 if all(grey[:train_count]) else 3)
    check_memory(len(paths) * math.prod(shape), SHRINK)
    print(
        f"Decoding {len(paths):,} images to {size[0]}×{size[1]} pixels, once. data.image_size= sets another size.",
        file=sys.stderr,
    )
    depth, levels = settle_files(paths, forms, train_count)
    pixels = decode_to(shape, paths, levels)
    if all((image == image[..., :1]).all() for image in pixels[:train_count]):
        pixels = np.concatenate([pixels[:train_count, ..., :1], resize(pixels[train_count:], (*size, 1))])
    return pixels, depth


def digest_files(paths: Sequence[str], train_count: int) -> tuple[np.ndarray, Depth, dict[str, Levels] | None]:
    """For files that stay undecoded: their digests as (N, 1, 1, 32), and the levels of the deep ones."""
    headers = for_each_file(paths, lambda i, image: (deep_form(image), file_digest(paths[i])))
    forms, digests = zip(*headers, strict=True)
    rows = np.frombuffer(b"".join(digests), dtype=np.uint8).reshape(len(paths), 1, 1, -1)
    return rows, *settle_files(paths, forms, train_count)


def file_digest(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def settle_files(
    paths: Sequence[str], forms: Sequence[str], train_count: int
) -> tuple[Depth, dict[str, Levels] | None]:
    ranges = file_ranges(paths) if any(forms) else shallow_ranges(len(paths))
    try:
        return settle(ranges, forms, train_count)
    except ValueError as error:
        raise SettingError(f"data.path: {error}.") from None


def file_ranges(paths: Sequence[str]) -> np.ndarray:
    """The `ranges` of `data.depth`. They are taken before resizing, which would smear a hot pixel."""
    ranges = shallow_ranges(len(paths))

    def summarise(i: int, image: Image.Image) -> None:
        if deep_form(image):
            ranges[i] = ranges_of(deep_values(image)[None])[0]

    for_each_file(paths, summarise)
    return ranges


def decode_to(shape: tuple[int, ...], paths: Sequence[str], levels: dict[str, Levels] | None) -> np.ndarray:
    """Bytes, given the levels of each form of deep file. With None, deep files keep their values, as float32."""
    dtype = np.dtype(np.float32 if levels is None else np.uint8)
    check_memory(len(paths) * math.prod(shape) * dtype.itemsize, SHRINK)
    pixels = np.empty((len(paths), *shape), dtype=dtype)

    def decode(i: int, image: Image.Image) -> None:
        form = deep_form(image)
        if form and levels is None:
            pixels[i] = fit_values(deep_values(image), shape)
        elif form and levels and not (is_deep_colour(image) and levels[form] == (0, 65_535)):
            pixels[i] = fit_values(to_bytes(deep_values(image), levels[form]), shape)
        else:
            image.draft(None, (2 * max(shape[:2]),) * 2)  # a large JPEG is decoded at a half to an eighth of its size
            ImageOps.exif_transpose(image, in_place=True)
            pixels[i] = fit(image, shape)

    for_each_file(paths, decode)
    return pixels


def for_each_file(paths: Sequence[str], action: Callable[[int, Image.Image], T]) -> list[T]:
    """Open the files in parallel. If some are damaged, all are tried before they are named."""
    failures = {}

    def run_chunk(start: int) -> list[T]:
        found = []
        for i, path in enumerate(paths[start : start + CHUNK], start):
            try:
                with Image.open(path) as image:
                    found.append(action(i, image))
            except Exception as error:  # Pillow's plugins raise a dozen kinds for a damaged file
                unknown = isinstance(error, Image.UnidentifiedImageError)
                failures[i] = f"{path} ({'not in a format that Pillow reads' if unknown else error})"
        return found

    with ThreadPoolExecutor(cpu_count()) as pool:
        results = [result for chunk in pool.map(run_chunk, range(0, len(paths), CHUNK)) for result in chunk]
    if failures:
        named = "; ".join(failures[i] for i in sorted(failures)[:10])
        raise SettingError(
            f"{len(failures):,} of the images cannot be read: {named}"
            f"{'; ...' if len(failures) > 10 else ''}. Remove them, or save them again as PNG or JPEG."
        )
    return results


def is_grey(image: Image.Image) -> bool:
    return image.mode != "P" and Image.getmodebase(image.mode) == "L"


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Height and width. Only a size that may be kept is turned: reading a PNG's EXIF data decodes it."""
    width, height = image.size
    matters = width != height and max(image.size) <= MAX_KEPT_SIDE
    turned = matters and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (width, height) if turned and image.format != "TIFF" else (height, width)  # Pillow turns a TIFF's itself


def common_size(sizes: np.ndarray, network_size: int | None) -> tuple[int, int]:
    """The images' own size if they share a moderate one; else a square that follows their median shorter side."""
    if (sizes == sizes[0]).all() and MIN_SIDE <= sizes.max() <= MAX_KEPT_SIDE:
        return int(sizes[0, 0]), int(sizes[0, 1])
    side = max(MIN_SIDE, int(min(np.median(sizes.min(axis=1)), network_size or REDUCED_SIDE)))
    return side, side


def opaque(image: Image.Image) -> Image.Image:
    """What is transparent becomes white."""
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def fit(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    """Scale an 8-bit image until it covers `shape`, and keep its centre."""
    image = opaque(image).convert("L" if shape[2] == 1 else "RGB")
    if image.size != (shape[1], shape[0]):
        image = ImageOps.fit(image, (shape[1], shape[0]), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(shape)


def fit_values(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`fit` for an array (height, width, channels) of any depth."""
    if values.min() >= 0 and values.max() <= 255 and not (values.dtype.kind == "f" and (values % 1).any()):
        values = values.astype(np.uint8)  # so that bytes in a wider type are resized as bytes are
        return fit(Image.fromarray(values[..., 0] if values.shape[2] == 1 else values), shape)
    if values.shape[2] > shape[2]:
        values = (values @ LUMA)[..., None]
    planes = [Image.fromarray(plane.astype(np.float32)) for plane in values.transpose(2, 0, 1)]
    # Bicubic resampling would draw a dark ring round each hot pixel.
    planes = [ImageOps.fit(plane, (shape[1], shape[0]), Image.Resampling.BILINEAR) for plane in planes]
    return np.broadcast_to(np.dstack([np.asarray(plane) for plane in planes]), shape)


def resize(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bring (N, height, width, channels) to another shape, as if each image had been a file."""
    if pixels.shape[1:] == shape:
        return pixels
    dtype = np.dtype(np.uint8 if pixels.dtype == np.uint8 else np.float32)
    check_memory(len(pixels) * math.prod(shape) * dtype.itemsize, SHRINK)
    resized = np.empty((len(pixels), *shape), dtype=dtype)
    for i, image in enumerate(pixels):
        resized[i] = fit_values(image, shape)
    return resized
