"""Arrays, as people save them, to `Images`."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cl_sweeps.data.images import Images
from cl_sweeps.errors import SettingError

KEYS = ("x_train", "y_train", "x_test", "y_test")


def read_npz(path: Path) -> Images:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name.lower(): archive[name] for name in archive if name.lower() in (*KEYS, "classes")}
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise SettingError(f"data.path={path} is not a whole .npz file ({error}). Copy or save it again.") from None
    if missing := [key for key in KEYS if key not in arrays]:
        raise SettingError(f"data.path={path} lacks {', '.join(missing)}. Save it with the arrays {', '.join(KEYS)}.")
    try:
        return from_arrays(arrays, arrays["classes"].tolist() if "classes" in arrays else None)
    except ValueError as error:
        raise SettingError(f"data.path={path}: {error}.") from None


def from_arrays(arrays: Mapping[str, np.ndarray], names: Sequence[str] | None) -> Images:
    pixels = np.concatenate([as_pixels(arrays[key], key) for key in ("x_train", "x_test")])
    for split in ("train", "test"):
        if arrays[f"y_{split}"].size != len(arrays[f"x_{split}"]):
            raise ValueError(f"y_{split} must hold one label for each image of x_{split}")
    values, labels = np.unique(
        np.concatenate([arrays["y_train"].ravel(), arrays["y_test"].ravel()]), return_inverse=True
    )
    classes = names if names is not None and len(names) == len(values) else values.tolist()
    return Images(pixels, labels.astype(np.int64), len(arrays["x_train"]), [str(name) for name in classes])


def as_pixels(images: np.ndarray, key: str) -> np.ndarray:
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or images.dtype != np.uint8:
        raise ValueError(f"{key} must be uint8 of shape (N, height, width, 1 or 3), not {images.dtype} {images.shape}")
    return images
