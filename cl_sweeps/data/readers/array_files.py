"""Files of arrays (.npz, .npy, .mat and .pt) to `Images`. Their sizes are checked before anything is allocated."""

import math
import pickle
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from cl_sweeps.data.images import Images, check_memory
from cl_sweeps.data.readers.array_keys import CLASS_NAMES, DOMAIN_NAMES, KEYS, choose_keys, domain_key, split_key
from cl_sweeps.data.readers.arrays import FEWER, as_labels, from_arrays, text
from cl_sweeps.data.readers.folders import LAYOUT
from cl_sweeps.data.readers.names import SPLITS, exact_split, some, split_of
from cl_sweeps.data.readers.tree import IMAGE, Tree
from cl_sweeps.errors import SettingError

ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
ARRAY_SUFFIXES = (".npz", ".npy", ".mat", ".pt", ".pth")
OTHER_FORMATS = (".h5", ".hdf5", ".parquet", ".arrow", ".pkl", ".pickle", ".bin", ".csv", ".tfrecord", ".safetensors")
SHARED_KEYS = (*CLASS_NAMES, DOMAIN_NAMES[0])  # they are of no one split
WHAT_IS_READ = "Give a folder of image files, or arrays as .npz, .mat, .pt or a folder of .npy files"


class Damaged(Exception):
    """A file is not all that its format needs."""


@dataclass(frozen=True)
class Stored:
    """An array that is not yet read."""

    size: int  # in bytes, as its header claims
    read: Callable[[], np.ndarray]


def read_array_file(path: Path, *, domains: bool = False) -> Images:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        raise SettingError(
            f"data.path={path} is one array, and a lone .npy file is not read: images need labels. "
            "Give a folder with x.npy and y.npy (or x_train.npy, y_train.npy and so on), or an .npz file."
        )
    if suffix in ARCHIVES or (suffix not in ARRAY_SUFFIXES and not is_npz(path)):
        raise not_read(path)
    with explained(path):
        return from_stored(open_arrays(path), domains=domains)


def read_array_folder(tree: Tree, *, domains: bool = False) -> Images:
    """From x_train.npy or train/x.npy and so on, or from a file for each split, as SVHN's train_32x32.mat."""
    arrays: dict[str, Stored] = {}
    for file in tree.others:
        folders = file.folders if file.suffix in (".npy", ".npz") else ()  # train/ may hold checkpoints
        split = split_of(file.stem) or next(filter(None, map(exact_split, folders)), None)
        if file.suffix == ".npy" or (file.suffix in ARRAY_SUFFIXES and split):
            with explained(Path(file.path)):
                found = open_arrays(Path(file.path))
            if list(found) == ["arr_0"]:  # np.savez was given no key, so the file's name is all there is
                found = {file.stem: found["arr_0"]}
            for key, array in found.items():
                name = key if split_of(key) or not split or key.lower() in SHARED_KEYS else f"{key}_{split}"
                if name in arrays and name.lower() not in SHARED_KEYS:
                    raise SettingError(f"data.path={tree.root} has two arrays called {name}. Give one file or folder.")
                arrays[name] = array
    if arrays:
        with explained(tree.root):
            return from_stored(without_shared_prefix(arrays), domains=domains)
    for file in tree.others:
        if file.suffix in ARRAY_SUFFIXES:
            raise SettingError(f"data.path={tree.root} has no image files. To read {file}, give that as data.path.")
        if file.suffix in OTHER_FORMATS + ARCHIVES:
            raise not_read(Path(file.path))
    raise SettingError(f"data.path={tree.root} has no class folders with images. {LAYOUT}.")


def without_shared_prefix(arrays: dict[str, Stored]) -> dict[str, Stored]:
    """kmnist-train-imgs and kmnist-train-labels, as train-imgs and train-labels."""
    heads, _, tails = zip(*(re.sub("[- ]", "_", key).partition("_") for key in arrays), strict=True)
    is_prefix = len(set(heads)) == 1 and all(tails) and not split_of(heads[0])
    return dict(zip(tails, arrays.values(), strict=True)) if is_prefix else arrays


def not_read(path: Path) -> SettingError:
    suffix = path.suffix.lower()
    if re.match(r"cifar-100?-(binary|matlab)", path.name):
        reason = "is a format of CIFAR that is not read. Give its Python version, with benchmark=cifar10 or cifar100"
    elif suffix in ARCHIVES:
        reason = "is an archive. Unpack it, and give its folder"
    elif suffix in (".csv", ".tsv", ".txt"):
        reason = (
            "is a table. If it lists image files, give their folder as data.path and the table as data.labels. "
            f"A table of pixels is a format that is not read. {WHAT_IS_READ}"
        )
    elif IMAGE.fullmatch(path.name):
        reason = f"is one image. {LAYOUT}"
    else:
        reason = f"is in a format that is not read. {WHAT_IS_READ}"
    return SettingError(f"data.path: {path} {reason}.")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (Damaged, EOFError, zipfile.BadZipFile, zlib.error) as error:
        kind = f"{path.suffix} file" if path.is_file() else "copy"
        raise SettingError(f"data.path={path} is not a whole {kind} ({error}). Copy or save it again.") from None
    except ValueError as error:
        raise SettingError(f"data.path={path}: {error}.") from None


def from_stored(arrays: dict[str, Stored], *, domains: bool) -> Images:
    """With `domains`, each split has a third array."""
    keys: list[tuple[str, ...]] = [*choose_keys(list(arrays))]
    if domains:
        keys = [(*pair, domain_key(list(arrays), pair[0])) for pair in keys]
    unused = [key for key in arrays if not any(key in group for group in keys)]
    class_keys = [key for key in unused if key.lower() in CLASS_NAMES][:1]
    domain_keys = [key for key in unused if domains and key.lower() in DOMAIN_NAMES][:1]
    unused = [key for key in unused if key not in class_keys + domain_keys]
    check_memory(sum(array.size for key, array in arrays.items() if key not in unused), FEWER)
    splits = [tuple(arrays[key].read() for key in group) for group in keys]
    if len(keys) == 1 and (key := split_key(unused, keys[0][0])):
        unused.remove(key)
        splits = divided(splits[0], keys[0], arrays[key], key)
        keys *= len(splits)
    classes, domain_names = (text(arrays[found[0]].read()) if found else None for found in (class_keys, domain_keys))
    images = from_arrays(splits, classes, keys, domain_names)
    notes = [f"These arrays are not used: {some(unused, 8)}."] if unused else []
    return replace(images, notes=images.notes + notes)


def divided(
    arrays: tuple[np.ndarray, ...], keys: tuple[str, ...], stored: Stored, key: str
) -> list[tuple[np.ndarray, ...]]:
    """The arrays of each split, by an array of one word for each image. Numbers could mean either split."""
    check_memory(stored.size, FEWER)
    words = np.array([exact_split(word) or "" for word in text(stored.read())])
    if len(words) == 1 and words[0]:  # the name of the one split that this file holds
        return [arrays]
    images = arrays[0]
    if len(words) != len(images) or "train" not in words or not set(words) <= set(SPLITS):
        raise ValueError(f"{key} seems to give a split, but not as train, val or test for each image. {KEYS}")
    columns = [as_labels(array, len(images), name) for array, name in zip(arrays[1:], keys[1:], strict=True)]
    return [tuple(array[words == split] for array in (images, *columns)) for split in SPLITS if split in words]


def open_arrays(path: Path) -> dict[str, Stored]:
    opener = {".npy": open_npy, ".mat": open_mat, ".pt": open_tensors, ".pth": open_tensors}
    return opener.get(path.suffix.lower(), open_npz)(path)


def is_npz(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith(".npy") for name in archive.namelist())


def claimed_size(file: IO[bytes]) -> int:
    """The bytes that the header of a .npy file promises. The file is left at its start."""
    npy = np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    except (ValueError, SyntaxError) as error:
        raise Damaged(str(error).splitlines()[0][:80]) from None
    file.seek(0)
    return 0 if dtype.hasobject else math.prod(shape) * max(dtype.itemsize, 1)


def read_npy(file: IO[bytes], key: str, available: int) -> np.ndarray:
    if (size := claimed_size(file)) > available:
        raise Damaged(f"{key} claims {size:,} bytes, but has {available:,}")
    try:
        return np.lib.format.read_array(file)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise Damaged(f"{key} is cut off") from None
        raise ValueError(
            f"{key} holds Python objects, which are unsafe to load. Save numbers of one shape, or text by astype(str)"
        ) from None


def open_npy(path: Path) -> dict[str, Stored]:
    def read() -> np.ndarray:
        with path.open("rb") as file:
            return read_npy(file, path.name, path.stat().st_size)

    return {path.stem: Stored(path.stat().st_size, read)}


def open_npz(path: Path) -> dict[str, Stored]:
    def read(member: zipfile.ZipInfo) -> np.ndarray:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return read_npy(file, member.filename.removesuffix(".npy"), member.file_size)

    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    return {member.filename.removesuffix(".npy"): Stored(member.file_size, partial(read, member)) for member in members}


def open_mat(path: Path) -> dict[str, Stored]:
    from scipy.io import loadmat, whosmat

    @contextmanager
    def parsing() -> Iterator[None]:
        try:
            yield
        except NotImplementedError:
            raise ValueError("MATLAB's format 7.3 is not read. Save it with -v7, or as .npz") from None
        except Exception as error:  # SciPy raises half a dozen kinds for a damaged file
            raise Damaged(error) from None

    def read(key: str) -> np.ndarray:
        with parsing():
            array = loadmat(path, variable_names=[key])[key]
        if array.dtype == object:  # a cell array of names
            return np.array(["".join(map(str, np.ravel(cell))) for cell in array.ravel()])
        # MATLAB's custom is to count images along the last axis. The labels show which axis does.
        counts = {max(shape) for _, shape, _ in variables if len(shape) <= 2}
        last = array.ndim > 2 and array.shape[-1] in counts and array.shape[0] not in counts
        return np.moveaxis(array, -1, 0) if last else array

    with parsing():
        variables = whosmat(path)
    widths = {"uint8": 1, "int8": 1, "logical": 1, "uint16": 2, "int16": 2, "single": 4}
    return {key: Stored(math.prod(shape) * widths.get(kind, 8), partial(read, key)) for key, shape, kind in variables}


def open_tensors(path: Path) -> dict[str, Stored]:
    """A dictionary of tensors, or a pair of images and labels."""
    import torch

    check_memory(path.stat().st_size, FEWER)
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(f"a file of more than tensors is not read, since it could run code. {KEYS}") from None
    except (RuntimeError, OSError, LookupError) as error:
        raise Damaged(str(error).partition(".")[0]) from None
    if isinstance(content, tuple | list) and len(content) == 2:
        content = dict(zip("xy", content, strict=True))
    if not isinstance(content, dict):
        raise ValueError(f"it holds neither a dictionary of tensors nor a pair of images and labels. {KEYS}")

    def stored(value: object) -> Stored:
        if not isinstance(value, torch.Tensor):
            return Stored(0, partial(np.array, value))
        return Stored(value.nbytes, lambda: (value.float() if value.is_floating_point() else value).numpy(force=True))

    return {str(key): stored(value) for key, value in content.items()}
