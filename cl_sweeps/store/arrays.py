"""A run's .npz files: its final logits, and its evaluations during training."""

import math
import zipfile
import zlib
from pathlib import Path

import numpy as np

from cl_sweeps import metrics
from cl_sweeps.files import atomic
from cl_sweeps.store.layout import FORMAT, Run

CURVES = "curves.npz"
UNREADABLE = (OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile, zlib.error)  # from a lost or damaged file


def array_name(split: str, name: str) -> str:
    return name if split == "test" else f"{split}_{name}"


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """As `np.savez`, but it compresses all except logits, which would take long and hardly shrink."""
    with atomic(path) as file, zipfile.ZipFile(file, "w", compresslevel=1) as archive:
        for name, array in {"format": np.array(FORMAT), **arrays}.items():
            archive.compression = zipfile.ZIP_STORED if "logits" in name else zipfile.ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def confusion(run: Run, split: str, limit: int) -> tuple[np.ndarray, int] | None:
    """The final confusion matrix in at most `limit` rows, and how many neighbouring classes each row merges."""
    try:
        with np.load(run.logits) as arrays:
            logits, labels = (arrays[array_name(split, name)] for name in ("logits", "labels"))
    except UNREADABLE:
        return None
    width = math.ceil(logits.shape[1] / limit)
    return metrics.confusion(logits, labels, np.arange(logits.shape[1]) // width), width
