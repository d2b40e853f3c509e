"""Decode each source once. Later loads map the same file, so workers share its pages."""

import hashlib
import json
import os
from functools import lru_cache
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from cl_sweeps.data import sources
from cl_sweeps.data.images import Dataset, Images
from cl_sweeps.errors import SettingError
from cl_sweeps.files import atomic, read_json, write_json
from cl_sweeps.settings import Source


def cache_folder() -> Path:
    return Path(os.environ.get("CL_SWEEPS_CACHE") or user_cache_path("cl_sweeps"))


def load(source: Source) -> Dataset:
    location = sources.locate(source)
    entry = cache_folder() / "decoded" / fingerprint(source, location)
    if not (entry / "about.json").exists():
        try:
            entry.mkdir(parents=True, exist_ok=True)
            with FileLock(entry / "lock"):
                if not (entry / "about.json").exists():
                    write(entry, sources.read(source, location, cache_folder() / "downloads"))
        except OSError as error:
            raise SettingError(
                f"The data cache cannot be written ({error}). Set CL_SWEEPS_CACHE to another folder."
            ) from None
    dataset = open_entry(entry)
    check_expected(source, dataset)
    return dataset


def fingerprint(source: Source, location: Path | None) -> str:
    """Changes whenever a source file, or the code that decodes it, does."""
    files = [] if location is None else [location]
    if location is not None and location.is_dir():
        files = sorted(Path(folder, name) for folder, _, names in os.walk(location, followlinks=True) for name in names)
    stamps = [(str(file), (stat := file.stat()).st_size, stat.st_ctime_ns) for file in files if file.exists()]
    digest = hashlib.sha256(json.dumps([source.name, source.image_size, stamps]).encode())
    for decoder in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(decoder.read_bytes())
    return digest.hexdigest()[:24]


def write(entry: Path, images: Images) -> None:
    pixels = np.ascontiguousarray(images.pixels)
    digest = hashlib.sha256(json.dumps([pixels.shape, images.train_count]).encode())
    for name, array in (("pixels", pixels), ("labels", images.labels)):
        digest.update(array.data)
        with atomic(entry / f"{name}.npy") as file:
            np.save(file, array)
    mean, std = channel_statistics(pixels[: images.train_count])
    about = {"train_count": images.train_count, "classes": images.classes, "mean": mean, "std": std}
    write_json(entry / "about.json", {**about, "digest": digest.hexdigest()})


def channel_statistics(pixels: np.ndarray) -> tuple[list[float], list[float]]:
    levels = np.arange(256) / 255
    values = pixels.reshape(-1, pixels.shape[-1])
    chunks = np.array_split(values, 1 + len(values) // 2**20)  # bincount widens its input to 64 bits
    counts = np.sum([[np.bincount(channel, minlength=256) for channel in chunk.T] for chunk in chunks], axis=0)
    mean = counts @ levels / len(values)
    std = np.sqrt((counts @ levels**2 / len(values) - mean**2).clip(min=1e-6))
    return mean.round(4).tolist(), std.round(4).tolist()


@lru_cache(maxsize=4)
def open_entry(entry: Path) -> Dataset:
    pixels = np.load(entry / "pixels.npy", mmap_mode="c")
    return Dataset(pixels=pixels, labels=np.load(entry / "labels.npy"), **read_json(entry / "about.json"))


def check_expected(source: Source, dataset: Dataset) -> None:
    shape, classes = list(dataset.pixels.shape[1:]), len(dataset.classes)
    if source.shape not in (None, shape) or source.classes not in (None, classes):
        raise SettingError(
            f"data.path={source.path} holds {classes} classes of shape {shape}, but the {source.name} benchmark has "
            f"{source.classes} of shape {source.shape}. Set benchmark= to the one that this data belongs to."
        )
