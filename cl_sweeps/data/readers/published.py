"""The published data sets, packed or unpacked, in their own formats. Nothing is written beside the user's copy."""

import http.client
import re
import socket
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import FileLock

from cl_sweeps.data.images import Images
from cl_sweeps.data.readers.arrays import from_arrays
from cl_sweeps.data.readers.collection import decode_labelled
from cl_sweeps.data.readers.tree import Tree
from cl_sweeps.errors import SettingError

DOWNLOAD_TIMEOUT = 30  # seconds of silence
TINY_IMAGENET = ["http://cs231n.stanford.edu/tiny-imagenet-200.zip"], "90528d7ca1a48142e341f4ef8d21d0de"
IDX_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
FIRST_LABELS = {"MNIST": [5, 0, 4, 1, 9, 2, 1, 3], "FashionMNIST": [9, 0, 0, 3, 0, 2, 7, 2]}  # their files are twins
OTHER_CIFAR = re.compile(r"cifar-100?-(binary|matlab|batches-bin|batches-mat).*|data_batch_1\.(bin|mat)|train\.bin")
DAMAGE = (OSError, RuntimeError, EOFError, ValueError, AssertionError, zlib.error, tarfile.TarError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Published:
    title: str  # the name of its torchvision class, if it has one
    folder: str  # that holds its files, under a root
    marker: str  # a pattern for one of those files
    archive: str | None  # that unpacks to `folder`
    reader: Callable[["Published", Path, Path], Images]  # from its folder, and a scratch folder

    @property
    def torchvision(self) -> Any:
        from torchvision import datasets

        return getattr(datasets, self.title)

    def locate(self, path: Path) -> Path:
        """Its folder or archive, given that, a root, or a root as Mammoth names them."""
        if path.is_file():
            self.refuse_other_version(path)
            return path
        for root in (path, path / self.title):
            for folder in (root / self.folder, root / Path(self.folder).name, root):
                if any(folder.glob(self.marker)):
                    return folder
        if self.archive and (path / self.archive).is_file():
            return path / self.archive
        for entry in (path, *path.iterdir()):
            self.refuse_other_version(entry)
        packed = f" or {self.archive}" if self.archive else ""
        raise SettingError(
            f"data.path={path} holds no copy of {self.title}. Give the folder that contains {self.folder}/{packed}, "
            "or an .npz file, or leave data.path unset to download it."
        )

    def refuse_other_version(self, path: Path) -> None:
        if self.reader is read_cifar and OTHER_CIFAR.fullmatch(path.name):
            raise SettingError(
                f"data.path: {path} belongs to the binary or MATLAB version of CIFAR, a format that is not read. "
                f"Give the Python version, {self.archive}, or an .npz file, or leave data.path unset to download it."
            )

    def read(self, location: Path, scratch: Path) -> Images:
        from torchvision.datasets.utils import check_integrity, extract_archive

        with TemporaryDirectory(dir=scratch) as temporary:
            try:
                folder = location
                if location.is_file():
                    # A tar file can write outside its target, so only the published one is unpacked.
                    if location.suffix != ".zip" and not check_integrity(location, self.files()[0][1]):
                        raise SettingError(
                            f"data.path: {location} is not a whole copy of {self.archive}, the one archive of "
                            f"{self.title} that is read: it is another version, or damaged. "
                            "Give that archive, or leave data.path unset to download it."
                        )
                    folder = extract_archive(location, Path(temporary)) / self.folder
                return self.reader(self, folder, Path(temporary))
            except DAMAGE as error:
                reason = str(error).partition(". You can use")[0]
                raise SettingError(
                    f"data.path: {location} is not a whole copy of {self.title} ({reason}). "
                    "Copy it again, or leave data.path unset to download it."
                ) from None

    def files(self) -> list[tuple[list[str], str]]:
        """Each file to download: its addresses and its MD5 sum."""
        if self.reader is read_tiny_imagenet:
            return [TINY_IMAGENET]
        known = self.torchvision
        if self.archive:
            return [([known.url], known.tgz_md5)]
        return [([mirror + name for mirror in known.mirrors], md5) for name, md5 in known.resources]

    def download(self, downloads: Path) -> Path:
        """Only the packed files are kept. One that is there and whole is not fetched again."""
        folder = downloads / self.title
        folder.mkdir(parents=True, exist_ok=True)
        previous_timeout = socket.getdefaulttimeout()
        socket.setdefaulttimeout(DOWNLOAD_TIMEOUT)  # torchvision sets none, and would wait forever behind a firewall
        try:
            with FileLock(folder / "lock"):
                for addresses, md5 in self.files():
                    self.fetch(addresses, md5, folder)
        finally:
            socket.setdefaulttimeout(previous_timeout)
        return self.locate(folder)

    def fetch(self, addresses: list[str], md5: str, folder: Path) -> None:
        from torchvision.datasets.utils import download_url

        for address in addresses:
            try:
                return download_url(address, folder, md5=md5)
            except (OSError, RuntimeError, http.client.HTTPException) as error:
                reason = f"{address}: {error}"
        raise SettingError(
            f"{self.title} could not be downloaded ({reason}). "
            "Set data.path= to a local copy: its folder, its archive or an .npz file."
        )


def read_cifar(published: Published, folder: Path, scratch: Path) -> Images:
    # torchvision checks each file's MD5 sum before it unpickles it.
    in_folder = type(published.title, (published.torchvision,), {"base_folder": folder.name})
    splits = [in_folder(folder.parent, train=flag) for flag in (True, False)]
    return from_arrays([(split.data, np.array(split.targets)) for split in splits], splits[0].classes)


def read_idx(published: Published, folder: Path, scratch: Path) -> Images:
    from torchvision.datasets.mnist import read_sn3_pascalvincent_tensor
    from torchvision.datasets.utils import extract_archive

    arrays = []
    for name in IDX_FILES:
        spellings = (folder / name, folder / name.replace("-idx", ".idx"), folder / f"{name}.gz")
        if (file := next(filter(Path.is_file, spellings), None)) is None:
            raise ValueError(f"{name} is missing")
        try:
            unpacked = extract_archive(file, scratch) if file.suffix == ".gz" else file
            arrays.append(read_sn3_pascalvincent_tensor(str(unpacked)).numpy())
        except (EOFError, ValueError, AssertionError, LookupError, zlib.error):
            raise ValueError(f"{file.name} is cut off or damaged") from None
    for title, first in FIRST_LABELS.items():
        if title != published.title and arrays[1][: len(first)].tolist() == first:
            raise SettingError(f"data.path: {folder} holds {title}, not {published.title}. Change it, or benchmark=.")
    return from_arrays([(arrays[0], arrays[1]), (arrays[2], arrays[3])], published.torchvision.classes)


def read_tiny_imagenet(published: Published, folder: Path, scratch: Path) -> Images:
    """Classes are in the order of their WordNet ids. `val` is the test set, since `test` has no labels."""
    train, val = (
        {file: file.names[0] for file in Tree.of(folder / split).images if file.folders} for split in ("train", "val")
    )
    if "images" in val.values():  # as published; many copies have it sorted into class folders
        files = {file.names[-1]: file for file in val}
        val = {}
        for line in sorted(filter(str.strip, (folder / "val/val_annotations.txt").read_text("utf-8-sig").splitlines())):
            name, label, *_ = line.split()
            if name not in files:
                raise ValueError(f"val/images/{name} is missing")
            val[files[name]] = label
    for split, labels in (("train", train), ("val", val)):
        if len(set(Counter(labels.values()).values())) != 1:
            raise ValueError(f"the classes of {split}/ do not all have the same number of images")
    return decode_labelled([train, val])


PUBLISHED = {
    "cifar10": Published("CIFAR10", "cifar-10-batches-py", "data_batch_1", "cifar-10-python.tar.gz", read_cifar),
    "cifar100": Published("CIFAR100", "cifar-100-python", "meta", "cifar-100-python.tar.gz", read_cifar),
    "mnist": Published("MNIST", "MNIST/raw", "train-images?idx3-ubyte*", None, read_idx),
    "fashion_mnist": Published("FashionMNIST", "FashionMNIST/raw", "train-images?idx3-ubyte*", None, read_idx),
    "tinyimagenet": Published(
        "TinyImageNet", "tiny-imagenet-200", "train/n*", "tiny-imagenet-200.zip", read_tiny_imagenet
    ),
}
