"""Images of more than 8 bits: which of their values are black and white.

Each image is summed up by one row of `ranges`, which depends on no other image. Levels are then measured on the rows
of the training images, whichever those turn out to be.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

Levels = tuple[float, float]  # the values that become 0 and 255

# The columns of `ranges`. The row of an 8-bit image is NaN.
LOWEST, DARK, BRIGHT, HIGHEST, EXACT_WHITE = range(5)

USUAL_WHITES = (1.0, 255.0, 65_535.0)
MARKERS = (-32_768, 32_767, 65_535)  # what 16-bit images hold where a pixel is stuck or has no data
ROUNDING = 1e-3
HALF_FLOAT_ERROR = 0.07  # in 8-bit levels
CHUNK_VALUES = 2**20


@dataclass(frozen=True)
class Depth:
    """What became of a source's images of more than 8 bits. Neither field is set if it has none."""

    levels: Levels | None = None  # the usual scale by which they were turned into bytes
    ranges: np.ndarray | None = None  # if they fit none, and so keep their own values


def chunks(images: np.ndarray) -> Iterator[slice]:
    rows = 1 + CHUNK_VALUES // int(np.prod(images.shape[1:]))
    return (slice(start, start + rows) for start in range(0, len(images), rows))


def shallow_ranges(count: int) -> np.ndarray:
    return np.full((count, 5), np.nan)


def is_deep(ranges: np.ndarray) -> np.ndarray:
    return ~np.isnan(ranges[:, LOWEST])


def ranges_of(images: np.ndarray) -> np.ndarray:
    """A row for each of (N, height, width, channels) images."""
    ranges = shallow_ranges(len(images))
    if images.dtype != np.uint8:
        for rows in chunks(images):
            ranges[rows] = np.stack(summarise(images[rows]), axis=1)
    return ranges


def summarise(images: np.ndarray) -> tuple[np.ndarray, ...]:
    values, axes = images.astype(np.float32), (1, 2, 3)
    lowest, highest = values.min(axes), values.max(axes)
    if not np.isfinite([lowest, highest]).all():
        raise ValueError("some of its values are NaN or infinite")

    # A value counts as dark or bright only if a whole patch of 2 × 2 pixels reaches it, which a hot pixel does not.
    real = values if images.dtype.kind == "f" else np.where(np.isin(values, MARKERS), np.nan, values)
    corners = real[:, :-1, :-1], real[:, :-1, 1:], real[:, 1:, :-1], real[:, 1:, 1:]
    dark = np.fmin.reduce(reduce(np.maximum, corners), axes, initial=np.inf)
    bright = np.fmax.reduce(reduce(np.minimum, corners), axes, initial=-np.inf)
    dark, bright = np.where(bright > dark, (dark, bright), (lowest, highest))

    # An 8-bit image in a wider type has whole levels on one of the usual scales.
    white = usual_white(bright)
    levels = values * (255 / white).astype(np.float32)[:, None, None, None]
    whole = np.abs(levels - levels.round()).max(axes) < HALF_FLOAT_ERROR
    collapses = (bright > dark) & ((bright - dark) * 255 / white < 0.5)
    return lowest, dark, bright, highest, np.where(whole & ~collapses, white, 0)


def usual_white(bright: np.ndarray | float) -> np.ndarray:
    """The least usual white that is not below `bright`, or else the greatest."""
    return np.take(USUAL_WHITES, np.searchsorted(USUAL_WHITES, bright - ROUNDING), mode="clip")


def bulk(ranges: np.ndarray) -> Levels:
    """How dark and how bright the images get, apart from one in a hundred, which may be spoilt."""
    spoilt = 0 if len(ranges) < 10 else 1 + len(ranges) // 100
    return float(np.sort(ranges[:, DARK])[spoilt]), float(np.sort(ranges[:, BRIGHT])[-1 - spoilt])


def usual_levels(ranges: np.ndarray) -> Levels | None:
    """0 to 1, 255 or 65,535, if most images lose nothing on that scale or span over a quarter of it."""
    dark, bright = bulk(ranges)
    white = float(usual_white(bright))
    if dark < -ROUNDING or bright > white + ROUNDING:
        return None
    suited = (ranges[:, EXACT_WHITE] == white) | (ranges[:, BRIGHT] - ranges[:, DARK] > white / 4)
    return (0.0, white) if suited.mean() > 0.5 else None


def measure(ranges: np.ndarray) -> Levels:
    """A usual scale, or else the images' lowest and highest values, without those far outside the rest."""
    if usual := usual_levels(ranges):
        return usual
    dark, bright = bulk(ranges)
    reach = bright - dark
    values = ranges[:, [LOWEST, DARK, BRIGHT, HIGHEST]]
    near = values[(values >= dark - reach) & (values <= bright + reach)]
    return (float(near.min()), float(near.max())) if reach else (dark, dark + 1)


def check_scale(ranges: np.ndarray, levels: Levels, name: str) -> None:
    """Refuse images that were divided down to 0 to 1 where the training images were not, or the reverse."""
    span, own = levels[1] - levels[0], float(np.median(ranges[:, BRIGHT] - ranges[:, DARK]))
    fractions = ranges[:, HIGHEST].max() <= 1 + ROUNDING and own > 0
    if (fractions and span > 100) or (levels[1] <= 1 + ROUNDING and own > 32):
        raise ValueError(
            f"{name} have values up to {ranges[:, HIGHEST].max():.3g}, but the training images run from "
            f"{levels[0]:.5g} to {levels[1]:.5g}. Give all images one scale"
        )


def settle(ranges: np.ndarray, forms: Sequence[str], train_count: int) -> tuple[Depth, dict[str, Levels] | None]:
    """Whether a source's deep images are turned into bytes as they are read, and if so, by which levels.

    `forms` says how each image was saved. Those saved as the training images were always share their scale. Others
    may have a usual scale of their own, as when only the test images were divided by 255.
    """
    deep, form_of = is_deep(ranges), np.array(forms)
    samples = {}
    for form in dict.fromkeys(form_of[deep].tolist()):
        rows = np.flatnonzero(deep & (form_of == form))
        samples[form] = ranges[rows[rows < train_count] if rows[0] < train_count else rows]
    if not samples:
        return Depth(), {}
    main = next(iter(samples.values()))
    common = usual_levels(main)
    levels = {form: (common and usual_levels(sample)) or measure(main) for form, sample in samples.items()}
    for form in list(samples)[1:]:
        check_scale(samples[form], levels[form], f"the {form}")
    return (Depth(levels=common), levels) if common else (Depth(ranges=ranges), None)


def to_bytes(images: np.ndarray, levels: Levels) -> np.ndarray:
    black, white = levels
    pixels = np.empty(images.shape, dtype=np.uint8)
    for rows in chunks(images):
        pixels[rows] = ((images[rows].astype(np.float32) - black) * (255 / (white - black))).round().clip(0, 255)
    return pixels


def scaled(images: np.ndarray, ranges: np.ndarray, levels: Levels) -> np.ndarray:
    """Images that kept their own values, as bytes. The 8-bit ones among them stay as they are."""
    pixels, shallow = to_bytes(images, levels), ~is_deep(ranges)
    pixels[shallow] = images[shallow].round()
    return pixels
