"""Decode each source once. Later loads map the same file, so workers share its pages.

A source has one entry, which is replaced when the source changes and removed once the source is gone.
"""

import hashlib
import json
import os
import shutil
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from cl_sweeps.data import sources
from cl_sweeps.data.images import Dataset, Images
from cl_sweeps.data.readers.folders import IMAGE, walk
from cl_sweeps.data.readers.published import PUBLISHED
from cl_sweeps.errors import SettingError
from cl_sweeps.files import atomic, read_json, write_json
from cl_sweeps.settings import Source

FORMAT = 1


class Unusable(Exception):
    """An entry is missing, out of date or damaged."""


def cache_folder() -> Path:
    return Path(os.environ.get("CL_SWEEPS_CACHE") or user_cache_path("cl_sweeps")).expanduser()


def load(source: Source) -> Dataset:
    try:
        location = sources.locate(source)
        stamp = fingerprint(source, location)
        name = short_digest([source.model_dump(exclude={"path"}), str(location)])
        entry = cache_folder() / f"decoded-{FORMAT}" / name
        try:
            dataset = open_entry(entry, stamp)
        except Unusable:
            dataset = refill(entry, stamp, source, location)
    except OSError as error:
        raise SettingError(
            f"The data cannot be read and cached ({error}). Check that data.path is readable, "
            f"and that {cache_folder()} is writable and has room; CL_SWEEPS_CACHE names another folder."
        ) from None
    return dataset


def short_digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]


def fingerprint(source: Source, location: Path | None) -> str:
    """Changes whenever a source file, or the code that decodes it, does."""
    files = [] if location is None else [str(location)]
    if location is not None and location.is_dir():
        files = sorted(path for _, path in walk(location) if source.name in PUBLISHED or IMAGE.fullmatch(path))
    stamps: list[Any] = [file.read_text("utf-8") for file in sorted(Path(__file__).parent.rglob("*.py"))]
    for file in files:
        stamps.append(file)
        with suppress(OSError):  # a broken link is named if it is ever read
            stat = os.stat(file)  # noqa: PTH116 (a Path for each of 100,000 files would double the time)
            stamps += stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return short_digest(stamps)


def refill(entry: Path, stamp: str, source: Source, location: Path | None) -> Dataset:
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_suffix(".lock")):
        with suppress(Unusable):  # another process may have filled it meanwhile
            return open_entry(entry, stamp)
        remove_orphans(entry.parent)
        shutil.rmtree(entry, ignore_errors=True)  # runs that have mapped the old file keep it
        entry.mkdir(exist_ok=True)
        write_json(entry / "origin.json", str(location or cache_folder()))
        write(entry, stamp, sources.read(source, location, cache_folder() / "downloads", entry))
        return open_entry(entry, stamp)


def remove_orphans(folder: Path) -> None:
    for origin in folder.glob("*/origin.json"):
        with suppress(OSError, ValueError), FileLock(origin.parent.with_suffix(".lock"), blocking=False):
            if not Path(read_json(origin)).exists():
                shutil.rmtree(origin.parent)


def write(entry: Path, stamp: str, images: Images) -> None:
    pixels = np.ascontiguousarray(images.pixels)
    digest = hashlib.sha256(json.dumps([pixels.shape, images.train_count]).encode())
    for name, array in (("pixels", pixels), ("labels", images.labels)):
        digest.update(array.data)
        with atomic(entry / f"{name}.npy") as file:
            np.save(file, array)
    mean, std = channel_statistics(pixels[: images.train_count])
    fields = {"train_count": images.train_count, "classes": images.classes, "mean": mean, "std": std}
    fields["digest"] = digest.hexdigest()
    write_json(entry / "about.json", {"stamp": stamp, "fields": fields, "crc": checksum(pixels, images.labels, fields)})


def checksum(pixels: np.ndarray, labels: np.ndarray, fields: dict[str, Any]) -> int:
    layout = [(array.shape, array.dtype.str) for array in (pixels, labels)]
    return zlib.crc32(pixels.data, zlib.crc32(labels.data, zlib.crc32(json.dumps([layout, fields]).encode())))


def channel_statistics(pixels: np.ndarray) -> tuple[list[float], list[float]]:
    levels = np.arange(256) / 255
    values = pixels.reshape(-1, pixels.shape[-1])
    chunks = np.array_split(values, 1 + len(values) // 2**20)  # bincount widens its input to 64 bits
    counts = np.sum([[np.bincount(channel, minlength=256) for channel in chunk.T] for chunk in chunks], axis=0)
    mean = counts @ levels / len(values)
    std = np.sqrt((counts @ levels**2 / len(values) - mean**2).clip(min=1e-6))
    return mean.round(4).tolist(), std.round(4).tolist()


@lru_cache(maxsize=4)
def open_entry(entry: Path, stamp: str) -> Dataset:
    """Each process verifies an entry once."""
    with suppress(Exception):  # damage can surface as any of a parser's errors, and the remedy is the same
        about = read_json(entry / "about.json")
        if about["stamp"] == stamp:
            pixels, labels = np.load(entry / "pixels.npy", mmap_mode="c"), np.load(entry / "labels.npy")
            if checksum(pixels, labels, about["fields"]) == about["crc"]:
                return Dataset(pixels=pixels, labels=labels, **about["fields"])
    raise Unusable
