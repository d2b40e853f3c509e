"""The strong augmentation of SimCLR, as X-DER and SCR use it, on the device and different for each image.

Flip; a crop of 0.2 to 1 of the area, resized back; with probability 0.8, colour jitter (0.4, 0.4, 0.4, 0.1); with
probability 0.2, greyscale. Each operation is torchvision's. Saturation, hue and greyscale apply only to RGB images.

Departures: jitter goes in the fixed order brightness, contrast, saturation, hue, where torchvision shuffles the four.
Images are flipped only if the benchmark flips them, since a mirror image may belong to another class.
"""

import numpy as np
import torch
from torch import Tensor

from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step

AREA = (0.2, 1.0)
ASPECT = (3 / 4, 4 / 3)
CROP_ATTEMPTS = 10
JITTER = np.array([0.4, 0.4, 0.4, 0.1])
NO_JITTER = np.array([1.0, 1.0, 1.0, 0.0])
JITTER_PROBABILITY = 0.8
GREY_PROBABILITY = 0.2
NUMBERS = 9  # per view: top, left, height, width, flip, brightness, contrast, saturation, hue


def plan_strong_views(plan: Plan, name: str, count: int) -> None:
    """Plan up to `count` views per step, for `strong_views` to read under the same name."""
    height, width, _ = plan.bank.shape
    views = draw_views(plan.steps * count, height, width, plan.random(name), flip=plan.settings.transform.flip)
    plan.add(name, views.reshape(plan.steps, -1))


def pixels(step: Step, name: str) -> Tensor:
    """`step.raw` as a plain tensor, and with no rows for an empty draw."""
    return step.bank.raw(step[f"{name}.index"])


def strong_views(step: Step, name: str, images: Tensor) -> Tensor:
    """One normalised view of each (C, H, W) image in [0, 1], such as those of `pixels`."""
    return step.bank.normaliser(apply_views(images, step[name].view(-1, NUMBERS)[: len(images)]))


def draw_views(count: int, height: int, width: int, rng: np.random.Generator, *, flip: bool) -> np.ndarray:
    """(count, NUMBERS). Greyscale is saturation 0."""
    whole = np.array([height, width])
    sides, pending = np.tile(whole, (count, 1)), np.arange(count)
    for _ in range(CROP_ATTEMPTS):
        area = height * width * rng.uniform(*AREA, len(pending))
        aspect = np.exp(rng.uniform(np.log(ASPECT[0]), np.log(ASPECT[1]), len(pending)))
        tried = np.sqrt(np.column_stack([area / aspect, area * aspect])).round()
        fits = ((tried >= 1) & (tried <= whole)).all(axis=1)
        sides[pending[fits]], pending = tried[fits], pending[~fits]
    colour = NO_JITTER + rng.uniform(-JITTER, JITTER, (count, 4)) * (rng.random((count, 1)) < JITTER_PROBABILITY)
    colour[rng.random(count) < GREY_PROBABILITY, 2:] = 0
    return np.column_stack([rng.integers(whole - sides + 1), sides, flip * rng.integers(2, size=count), colour])


def apply_views(images: Tensor, views: Tensor) -> Tensor:
    top, left, height, width, flip, brightness, contrast, saturation, hue = views.T[:, :, None, None, None]
    rows, columns = resampling(top, height, images.shape[2]), resampling(left, width, images.shape[3])
    images = rows @ images @ torch.where(flip > 0, columns.flip(2), columns).mT
    images = (images * brightness).clamp(0, 1)
    images = torch.lerp(grey(images).mean(dim=(1, 2, 3), keepdim=True), images, contrast).clamp(0, 1)
    if images.shape[1] == 3:
        images = shift_hue(torch.lerp(grey(images), images, saturation).clamp(0, 1), hue)
    return images


def resampling(start: Tensor, length: Tensor, size: int) -> Tensor:
    """(B, 1, size, size): the bilinear weights that stretch each image's span of pixels to `size`."""
    pixels = torch.arange(size, device=start.device)
    places = start + torch.minimum(((pixels[:, None] + 0.5) * length / size - 0.5).clamp(min=0), length - 1)
    return (1 - (places - pixels).abs()).clamp(min=0)


def grey(images: Tensor) -> Tensor:
    if images.shape[1] != 3:
        return images
    red, green, blue = images.split(1, dim=1)
    return 0.2989 * red + 0.587 * green + 0.114 * blue


def shift_hue(images: Tensor, turns: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    value = images.amax(dim=1, keepdim=True)
    chroma = value - images.amin(dim=1, keepdim=True)
    if_not_red = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, if_not_red) / chroma.clamp(min=1e-12) + 6 * turns
    phase = (torch.arange(5, 0, -2, device=images.device)[:, None, None] + sixths) % 6
    return value - chroma * torch.minimum(phase, 4 - phase).clamp(0, 1)
