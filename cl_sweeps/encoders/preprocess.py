"""An image of any size as an encoder's input. Bytes are resized by Pillow, as in timm and in the papers' code."""

import numpy as np
from PIL import Image

from cl_sweeps.encoders.card import Card

LONGEST_SCALED_SIDE = 8192  # beyond it, only the centre is scaled


def scaled_size(card: Card, width: int, height: int) -> tuple[int, int]:
    """Width and height, rounded as torchvision's Resize does."""
    if card.squash:
        return card.resize, card.resize
    longer = int(card.resize * max(width, height) / min(width, height))
    return (card.resize, longer) if width <= height else (longer, card.resize)


def cropped(card: Card, picture: Image.Image) -> np.ndarray:
    """Bytes of shape (size, size, channels), from an RGB picture."""
    picture = picture.convert("L") if card.channels == 1 else picture
    width, height = scaled_size(card, *picture.size)
    left, top = (round((side - card.size) / 2) for side in (width, height))
    right, bottom = left + card.size, top + card.size
    method = Image.Resampling[card.interpolation.upper()]
    if max(width, height) > LONGEST_SCALED_SIDE:
        across, down = picture.width / width, picture.height / height
        centre = picture.resize(
            (card.size, card.size), method, (left * across, top * down, right * across, bottom * down)
        )
    else:
        centre = picture.resize((width, height), method).crop((left, top, right, bottom))
    return np.atleast_3d(np.asarray(centre))
