"""A labelled image collection, in the one form that every source is read into."""

import os
import re
import unicodedata
from dataclasses import dataclass, field

import numpy as np
import psutil

from cl_sweeps.data.depth import Depth, Levels
from cl_sweeps.errors import SettingError


@dataclass(frozen=True)
class Images:
    """Training images first, then test images. With no test images, the scenario holds some out."""

    pixels: np.ndarray  # (N, height, width, channels), uint8; float32 if `depth` has ranges. Runs use `levels.prepare`
    labels: np.ndarray  # (N,), int64 positions in `classes`
    train_count: int
    classes: list[str]
    validation_count: int = field(default=0, kw_only=True)  # given validation images, which come last
    notes: list[str] = field(default_factory=list, kw_only=True)  # what the user should know of how they were read
    depth: Depth = field(default_factory=Depth, kw_only=True)
    # Files that are left undecoded, to be read at full resolution. `pixels` then holds their digests, as (N, 1, 1, 32)
    files: list[str] | None = field(default=None, kw_only=True)
    file_levels: dict[str, Levels] | None = field(default=None, kw_only=True)  # of each form of deep file among them
    domains: np.ndarray | None = field(default=None, kw_only=True)  # (N,), int64 positions in `domain_names`
    domain_names: list[str] = field(default_factory=list, kw_only=True)  # both are read only for scenario=domains

    @property
    def test_count(self) -> int:
        return len(self.labels) - self.train_count - self.validation_count


@dataclass(frozen=True)
class Dataset(Images):
    """Images with what is computed from them once."""

    digest: str  # of the training and test images, with their labels and any domains
    validation_digest: str | None = field(default=None, kw_only=True)  # of the given validation images
    histogram: list[list[int]]  # (channels, 256), of the training split; empty if its pixels are not bytes


def memory_limit() -> int:
    """Bytes of images that can be loaded. Reading holds them twice, and training needs room too."""
    return psutil.virtual_memory().total // 3


def check_memory(size: int, remedy: str) -> None:
    if size > (limit := memory_limit()):
        raise SettingError(
            f"The images of data.path would take {size / 1e9:.3g} GB. "
            f"The limit is {limit / 1e9:.3g} GB, a third of this machine's memory. {remedy}."
        )


def plain_name(name: str) -> str:
    """One spelling of a name, whichever way a system composes its accents."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts class 2 before class 10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
