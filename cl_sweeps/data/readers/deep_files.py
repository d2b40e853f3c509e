"""The values of image files that have more than 8 bits."""

import re
import sys
from typing import Any

import numpy as np
from PIL import Image, ImageOps

INTEGERS, FLOATS = "files of integers", "files of floats"
DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")  # Pillow's raw modes, which end in their byte order
OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def deep_form(image: Image.Image) -> str:
    """How a file that is not yet loaded holds its values; empty if it has 8 bits."""
    if image.mode == "F":
        return FLOATS
    return INTEGERS if image.mode[0] == "I" or is_deep_colour(image) else ""


def is_deep_colour(image: Image.Image) -> bool:
    tiles = getattr(image, "tile", [])
    return image.format in ("PNG", "TIFF") and bool(tiles) and bool(DEEP_COLOUR.fullmatch(raw_mode(tiles[0])))


def raw_mode(tile: Any) -> str:
    return tile.args if isinstance(tile.args, str) else tile.args[0]


def with_other_byte_order(tile: Any) -> Any:
    mode = raw_mode(tile)[:-1] + OTHER_ORDER[raw_mode(tile)[-1]]
    return tile._replace(args=mode if isinstance(tile.args, str) else (mode, *tile.args[1:]))


def upright(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    return np.atleast_3d(np.asarray(image))[..., :3]


def deep_values(image: Any) -> np.ndarray:
    """(height, width, 1 or 3)."""
    if not is_deep_colour(image):
        return upright(image)
    # Pillow keeps only the high byte of a 16-bit colour. Told that the bytes are in the other order, it keeps the low.
    with Image.open(image.filename) as again:
        again.tile = [with_other_byte_order(tile) for tile in again.tile]
        return upright(image).astype(np.uint16) << 8 | upright(again)
