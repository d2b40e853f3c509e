"""Where each benchmark's images are found, and how they are read."""

import http.client
import pickle
import socket
import zlib
from pathlib import Path

import numpy as np

from cl_sweeps.data.arrays import from_arrays, read_npz
from cl_sweeps.data.images import Images
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Source

QUICK = Path(__file__).parent / "quick" / "fashion_mnist_sample.npz"
DOWNLOAD_TIMEOUT = 30  # seconds of silence

# The torchvision class of each source, and the folder that it keeps under a root.
TORCHVISION = {
    "cifar10": ("CIFAR10", "cifar-10-batches-py"),
    "cifar100": ("CIFAR100", "cifar-100-python"),
    "mnist": ("MNIST", "MNIST"),
    "fashion_mnist": ("FashionMNIST", "FashionMNIST"),
}


def locate(source: Source) -> Path | None:
    """The file or folder that holds the images; None if they have to be downloaded."""
    if source.path is None:
        return QUICK if source.name == "quick" else None
    path = Path(source.path)
    if not path.exists():
        raise SettingError(f"data.path={path} does not exist. Give a torchvision root folder or an .npz file.")
    if source.name in TORCHVISION and (inner := path / TORCHVISION[source.name][1]).is_dir():
        return inner
    return path


def read(source: Source, location: Path | None, downloads: Path) -> Images:
    if location is not None and location.is_file():
        return read_npz(location)
    if source.name in TORCHVISION:
        return read_torchvision(source, downloads if location is None else location.parent)
    raise SettingError(f"data.path={source.path} is a folder, but this benchmark reads an .npz file.")


def read_torchvision(source: Source, root: Path) -> Images:
    import torchvision

    name, folder = TORCHVISION[source.name]
    download = source.path is None
    previous_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT)  # torchvision sets none, and would wait forever behind a firewall
    try:
        train, test = (
            getattr(torchvision.datasets, name)(root, train=flag, download=download) for flag in (True, False)
        )
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError, http.client.HTTPException, zlib.error) as error:
        if download:
            raise SettingError(
                f"{name} could not be downloaded ({' '.join(str(error).split())}). "
                "Set data.path= to a local copy: a torchvision root folder or an .npz file."
            ) from None
        raise SettingError(
            f"data.path={source.path} holds no whole copy of {name}. "
            f"Give the folder that contains {folder}/, or an .npz file, or leave data.path unset to download it."
        ) from None
    finally:
        socket.setdefaulttimeout(previous_timeout)
    arrays = {"x_train": train.data, "y_train": train.targets, "x_test": test.data, "y_test": test.targets}
    return from_arrays({key: np.asarray(array) for key, array in arrays.items()}, train.classes)
