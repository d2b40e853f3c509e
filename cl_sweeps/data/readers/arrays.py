"""Arrays, as people save them, to `Images`. What is wrong with one is a ValueError until its file is known."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cl_sweeps.data.images import Images, check_memory, natural_order, plain_name
from cl_sweeps.errors import SettingError

# Keys are matched in either order and any case: x_train, trainX, train_images.
KINDS = {"x": "x|images?|imgs|data", "y": "y|labels?|targets?"}
SPLITS = {"train": "train|training", "test": "test", "val": "val|valid|validation", "": ""}
CLASS_NAMES = ("classes", "class_names", "label_names")
KEYS = "Save it with x_train, y_train, x_test and y_test, or with x and y alone"
ROUNDING = 1e-3
CHUNK_VALUES = 2**22


def read_npz(path: Path) -> Images:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            keys = choose_keys(archive.files)
            members = zipfile.ZipFile(file).infolist()
            sizes = {member.filename.removesuffix(".npy"): member.file_size for member in members}
            check_memory(sum(sizes[key] for pair in keys for key in pair), "Save fewer or smaller images, as uint8")
            splits = [(read_array(archive, x), read_array(archive, y)) for x, y in keys]
            names = [text(read_array(archive, key)) for key in archive.files if key.lower() in CLASS_NAMES]
        return from_arrays(splits, names[0] if names else None, keys)
    except (EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise SettingError(f"data.path={path} is not a whole .npz file ({error}). Copy or save it again.") from None
    except ValueError as error:
        raise SettingError(f"data.path={path}: {error}.") from None


def choose_keys(keys: list[str]) -> list[tuple[str, str]]:
    """The keys of the training images and labels, then of the test ones if there are any."""

    def pair(split: str) -> tuple[str, str] | None:
        patterns = [f"({kind})[_ -]?({SPLITS[split]})|({SPLITS[split]})[_ -]?({kind})" for kind in KINDS.values()]
        x, y = ([key for key in keys if re.fullmatch(pattern, key, re.I)] for pattern in patterns)
        if (x or y) and (len(x), len(y)) != (1, 1):
            raise ValueError(f"it has {', '.join(x + y)} in place of one array of images and one of labels. {KEYS}")
        return (x[0], y[0]) if x else None

    if (train := pair("train") or pair("")) is None:
        raise ValueError(f"it has no training images among its arrays ({', '.join(keys[:8])}). {KEYS}")
    test = pair("test") or pair("val")
    return [train, test] if test else [train]


def read_array(archive: np.lib.npyio.NpzFile, key: str) -> np.ndarray:
    try:
        return np.asarray(archive[key])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise ValueError(
            f"{key} holds Python objects, which are unsafe to load. Save numbers of one shape, or text by astype(str)"
        ) from None


def from_arrays(
    splits: Sequence[tuple[np.ndarray, np.ndarray]],
    names: Sequence[str] | None,
    keys: Sequence[tuple[str, str]] = (("x_train", "y_train"), ("x_test", "y_test")),
) -> Images:
    """From the images and labels of the training split, then of the test split if there is one."""
    images: list[np.ndarray] = []
    labels = []
    for (x, y), (x_key, y_key) in zip(splits, keys, strict=False):
        if images and not x.size and not y.size:
            continue
        images.append(channels_last(x, x_key))
        labels.append(as_labels(y, len(x), y_key))
        if images[-1].shape[1:] != images[0].shape[1:]:
            raise ValueError(f"{x_key} has images of shape {x.shape[1:]}, unlike {keys[0][0]}. Give both one shape")
    pixels = np.empty((sum(map(len, images)), *images[0].shape[1:]), dtype=np.uint8)
    for x, out, (key, _) in zip(images, np.split(pixels, [len(images[0])]), keys, strict=False):
        write_bytes(x, out, key)
    numbers, classes = number_classes(np.concatenate(labels), names)
    return Images(pixels, numbers, len(images[0]), classes)


def channels_last(images: np.ndarray, key: str) -> np.ndarray:
    shape = images.shape
    if images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4 and shape[1] in (1, 3, 4):
        if shape[3] in (1, 3, 4):
            raise ValueError(f"{key} has shape {shape}, so either axis 1 or axis 3 could be its channels")
        images = images.transpose(0, 2, 3, 1)
    if images.ndim != 4 or images.dtype.kind not in "buif" or not images.size:
        raise ValueError(f"{key} must be numbers of shape (N, height, width[, channels]), not {images.dtype} {shape}")
    if images.shape[3] == 4 and images[..., 3].min() == images.max():  # opaque RGBA
        images = images[..., :3]
    if images.shape[3] not in (1, 3):
        raise ValueError(f"{key} has shape {shape}. Save its images with 1 or 3 channels")
    return images


def write_bytes(images: np.ndarray, out: np.ndarray, key: str) -> None:
    low, high = float(images.min()), float(images.max())
    fractional = images.dtype.kind == "f" and high < 32 and bool((images[:100] % 1).any())
    if low >= -ROUNDING and high <= 1 + ROUNDING:
        scale = 255.0
    elif low >= -ROUNDING and high <= 255 + ROUNDING and not fractional:
        scale = 1.0
    elif images.dtype == np.uint16:
        scale = 255 / 65_535
    else:
        raise ValueError(
            f"{key} has values from {low:.3g} to {high:.3g}, so its black and white are unknown. "
            "Save the images before any normalisation: from 0 to 255, or from 0 to 1"
        )
    rows = 1 + CHUNK_VALUES // images[0].size
    for start in range(0, len(images), rows):
        chunk = images[start : start + rows]
        exact = scale == 1 and chunk.dtype.kind != "f"
        out[start : start + rows] = chunk if exact else (chunk.astype(np.float32) * scale).round()


def text(values: np.ndarray) -> list[str]:
    return [plain_name(v.decode() if isinstance(v, bytes) else str(v)).strip() for v in values.ravel().tolist()]


def as_labels(labels: np.ndarray, count: int, key: str) -> np.ndarray:
    """One integer or string for each image."""
    if labels.shape in ((count,), (count, 1), (1, count)):
        labels = labels.ravel()
    elif labels.ndim != 2 or len(labels) != count:
        raise ValueError(f"{key} has shape {labels.shape}, but must hold one label for each of {count} images")
    elif ((labels == 1).sum(axis=1) == 1).all() and np.count_nonzero(labels) == count:
        labels = labels.argmax(axis=1)
    else:
        raise ValueError(f"{key} has shape {labels.shape} but is not one-hot. Give each image exactly one class")
    if labels.dtype.kind in "SU":
        return np.array(text(labels))
    if labels.dtype.kind not in "buif" or not np.isfinite(labels).all() or (labels != np.round(labels + 0)).any():
        raise ValueError(f"{key} must hold whole numbers or text, with none missing")
    return labels.astype(np.int64)


def number_classes(labels: np.ndarray, names: Sequence[str] | None) -> tuple[np.ndarray, list[str]]:
    """Each label as a position among the classes that occur, and those classes' names."""
    values, numbers = np.unique(labels, return_inverse=True)
    classes = [str(value) for value in values.tolist()]
    if len(classes) < 2:
        raise ValueError(f"it has one class, {classes[0]}, and at least two are needed")
    if labels.dtype.kind == "U":
        order = sorted(range(len(classes)), key=lambda i: natural_order(classes[i]))
        numbers, classes = np.argsort(order)[numbers], [classes[i] for i in order]
    elif names is not None and values[0] >= 0 and values[-1] < len(names):
        classes = [names[value] for value in values]
    elif names is not None:
        if len(names) != len(classes):
            raise ValueError(
                f"it names {len(names)} classes, but its labels have {len(classes)}. Give one name for each"
            )
        classes = list(names)
    return numbers.astype(np.int64), classes
