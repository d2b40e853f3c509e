"""A run's .npz files: its final logits, and its evaluations during training."""

import zipfile
from pathlib import Path

import numpy as np

from cl_sweeps.files import atomic
from cl_sweeps.store.layout import FORMAT

CURVES = "curves.npz"


def array_name(split: str, name: str) -> str:
    return name if split == "test" else f"{split}_{name}"


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """As `np.savez`, but it compresses all except logits, which would take long and hardly shrink."""
    with atomic(path) as file, zipfile.ZipFile(file, "w", compresslevel=1) as archive:
        for name, array in {"format": np.array(FORMAT), **arrays}.items():
            archive.compression = zipfile.ZIP_STORED if "logits" in name else zipfile.ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
