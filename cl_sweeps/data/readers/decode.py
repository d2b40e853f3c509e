"""Image files, of whatever size and mode, to one uint8 array."""

import math
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from joblib import cpu_count
from PIL import ExifTags, Image, ImageOps

from cl_sweeps.data.images import check_memory
from cl_sweeps.errors import SettingError

MIN_SIDE = 16  # smaller images would reach the backbones' last BatchNorm as a single value
MAX_KEPT_SIDE = 128
REDUCED_SIDE = 64
CHUNK = 64  # files per task of a thread
SHRINK = "Lower data.image_size, or use fewer images"

T = TypeVar("T")


def decode_files(paths: Sequence[str], image_size: int | None) -> np.ndarray:
    """(N, height, width, channels), with one channel if every image is grey."""
    if image_size:
        check_memory(len(paths) * image_size**2, SHRINK)
    headers = np.array(for_each_file(paths, lambda i, image: (*upright_size(image), is_grey(image))))
    size = (image_size, image_size) if image_size else common_size(headers[:, :2])
    shape = (*size, 1 if headers[:, 2].all() else 3)
    check_memory(len(paths) * math.prod(shape), SHRINK)
    tell(f"Decoding {len(paths):,} images to {size[0]}×{size[1]} pixels, once. data.image_size= sets another size.")
    pixels = decode_to(shape, paths)
    return pixels[..., :1] if all((image == image[..., :1]).all() for image in pixels) else pixels


def tell(text: str) -> None:
    print(text, file=sys.stderr)


def decode_to(shape: tuple[int, ...], paths: Sequence[str]) -> np.ndarray:
    pixels = np.empty((len(paths), *shape), dtype=np.uint8)

    def decode(i: int, image: Image.Image) -> None:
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


def common_size(sizes: np.ndarray) -> tuple[int, int]:
    """The images' own size if they share a moderate one; else a square that follows their median shorter side."""
    if (sizes == sizes[0]).all() and MIN_SIDE <= sizes.max() <= MAX_KEPT_SIDE:
        return int(sizes[0, 0]), int(sizes[0, 1])
    side = int(np.clip(np.median(sizes.min(axis=1)), MIN_SIDE, REDUCED_SIDE))
    return side, side


def fit(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    """Scale an image until it covers `shape`, and keep its centre. What is transparent becomes white."""
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these at 255
        values = np.asarray(image) / (1 if image.mode == "F" else 65_535)
        if not 0 <= values.min() <= values.max() <= 1:
            raise ValueError("its values are neither 16-bit integers nor floats from 0 to 1")
        image = Image.fromarray((values * 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if shape[2] == 1 else "RGB")
    if image.size != (shape[1], shape[0]):
        image = ImageOps.fit(image, (shape[1], shape[0]), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(shape)


def resize(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bring (N, height, width, channels) to another shape, as if each image had been a file."""
    if pixels.shape[1:] == shape:
        return pixels
    check_memory(len(pixels) * math.prod(shape), SHRINK)
    resized = np.empty((len(pixels), *shape), dtype=np.uint8)
    for i, image in enumerate(pixels):
        resized[i] = fit(Image.fromarray(image[..., 0] if image.shape[2] == 1 else image), shape)
    return resized
