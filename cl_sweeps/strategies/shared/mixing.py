"""Mix a part of another image into an image: all of it faintly (mixup), or one box of it (CutMix), each half the time.

The other image makes up a share of the result that is uniform from 0 to `LARGEST_SHARE`, and as much of its label.
"""

import numpy as np
import torch
from torch import Tensor

LARGEST_SHARE = 0.6
# Per mix: the box's top, left, bottom and right; the other image's weight inside it; its share of the whole.
NUMBERS = 6


def draw_mixes(count: int, height: int, width: int, probability: float, rng: np.random.Generator) -> np.ndarray:
    """(count, NUMBERS). An image that is left as it is has weight 0."""
    whole = np.array([height, width])
    share = rng.uniform(0, LARGEST_SHARE, count) * (rng.random(count) < probability)
    is_box = rng.random(count) < 0.5
    sides = np.where(is_box[:, None], (np.sqrt(share)[:, None] * whole).round(), whole).astype(np.int64)
    corner = rng.integers(whole - sides + 1)
    weight = np.where(is_box, 1, share)
    return np.column_stack([corner, corner + sides, weight, weight * sides.prod(axis=1) / whole.prod()])


def mix_images(images: Tensor, others: Tensor, mixes: Tensor) -> Tensor:
    top, left, bottom, right, weight, _ = mixes.T[:, :, None, None, None]
    rows, columns = (torch.arange(side, device=images.device) for side in images.shape[2:])
    box = (rows[:, None] >= top) & (rows[:, None] < bottom) & (columns >= left) & (columns < right)
    return images.lerp(others, weight * box)


def mix_targets(targets: Tensor, others: Tensor, mixes: Tensor) -> Tensor:
    """Targets are probabilities, of shape (B, classes)."""
    return targets.lerp(others, mixes[:, -1:])
