"""Decode each source once. Later loads map the same file, so workers share its pages.

A source has one entry, which is replaced when the source changes and removed once the source is gone.
"""

import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from cl_sweeps.data import sources
from cl_sweeps.data.depth import Depth
from cl_sweeps.data.images import Dataset, Images
from cl_sweeps.data.levels import histogram
from cl_sweeps.errors import SettingError
from cl_sweeps.files import atomic, read_json, write_json
from cl_sweeps.settings import Source

FORMAT = 2


class Unusable(Exception):
    """An entry is missing, out of date or damaged."""


def cache_folder() -> Path:
    return Path(os.environ.get("CL_SWEEPS_CACHE") or user_cache_path("cl_sweeps")).expanduser()


def load(source: Source) -> Dataset:
    try:
        location = sources.locate(source)
        source = sources.resolve(source, location)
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
    stamps: list[Any] = [file.read_text("utf-8") for file in sorted(Path(__file__).parent.rglob("*.py"))]
    for file in sorted(sources.files(source, location)):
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
    arrays = {"pixels": np.ascontiguousarray(images.pixels), "labels": images.labels}
    if images.depth.ranges is not None:
        arrays["ranges"] = images.depth.ranges
    if images.domains is not None:
        arrays["domains"] = images.domains
    for name, array in arrays.items():
        with atomic(entry / f"{name}.npy") as file:
            np.save(file, array)
    test_end = images.train_count + images.test_count
    training = arrays["pixels"][: images.train_count]
    fields = {
        "train_count": images.train_count,
        "validation_count": images.validation_count,
        "classes": images.classes,
        "domain_names": images.domain_names,
        "notes": images.notes,
        "files": images.files,
        "file_levels": images.file_levels,
        "levels": images.depth.levels,
        "digest": digest(arrays, slice(test_end), images.train_count, images.domain_names),
        "validation_digest": digest(arrays, slice(test_end, None), 0) if images.validation_count else None,
        "histogram": histogram(training).tolist() if training.dtype == np.uint8 and not images.files else [],
    }
    about = {"stamp": stamp, "arrays": list(arrays), "fields": fields, "crc": checksum(arrays, fields)}
    write_json(entry / "about.json", about)


def digest(arrays: dict[str, np.ndarray], rows: slice, train_count: int, domain_names: Sequence[str] = ()) -> str:
    """Runs are named by this, so a change to the formula would leave every stored run without its data."""
    content = hashlib.sha256(json.dumps([arrays["pixels"][rows].shape, train_count, *domain_names]).encode())
    for array in arrays.values():
        content.update(array[rows].data)
    return content.hexdigest()


def checksum(arrays: dict[str, np.ndarray], fields: dict[str, Any]) -> int:
    layout = [(array.shape, array.dtype.str) for array in arrays.values()]
    crc = zlib.crc32(json.dumps([layout, fields]).encode())
    for array in arrays.values():
        crc = zlib.crc32(array.data, crc)
    return crc


@lru_cache(maxsize=4)
def open_entry(entry: Path, stamp: str) -> Dataset:
    """Each process verifies an entry once."""
    with suppress(Exception):  # damage can surface as any of a parser's errors, and the remedy is the same
        about = read_json(entry / "about.json")
        if about["stamp"] == stamp:
            arrays = {name: np.load(entry / f"{name}.npy", mmap_mode="c") for name in about["arrays"]}
            fields = about["fields"]
            if checksum(arrays, fields) == about["crc"]:
                levels = fields.pop("levels")
                depth = Depth(levels and tuple(levels), arrays.get("ranges"))
                fields |= {name: np.array(arrays[name]) for name in ("labels", "domains") if name in arrays}
                return Dataset(pixels=arrays["pixels"], depth=depth, **fields)
    raise Unusable
