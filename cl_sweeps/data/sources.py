"""Where each benchmark's images are found, and which reader they go to."""

from dataclasses import replace
from pathlib import Path

from cl_sweeps.data.images import Images
from cl_sweeps.data.readers.arrays import read_npz
from cl_sweeps.data.readers.decode import MIN_SIDE, resize
from cl_sweeps.data.readers.folders import LAYOUT, read_folders
from cl_sweeps.data.readers.published import PUBLISHED
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Source

QUICK = Path(__file__).parent / "quick" / "fashion_mnist_sample.npz"
ARCHIVES = (".zip", ".tar", ".gz", ".tgz")


def locate(source: Source) -> Path | None:
    """The file or folder that holds the images; None if they have to be downloaded."""
    published = PUBLISHED.get(source.name)
    if source.path is None:
        if not published and source.name != "quick":
            raise SettingError(f"benchmark={source.name} needs data.path=. {LAYOUT}.")
        return None if published else QUICK
    path = Path(source.path)
    if not path.exists():
        raise SettingError(f"data.path={path} does not exist. Give the data's folder or an .npz file.")
    if path.is_dir() and source.name == "quick":
        raise SettingError(f"data.path={path} is a folder. Add benchmark=custom, or the benchmark that it belongs to.")
    return published.locate(path) if published else path


def read(source: Source, location: Path | None, downloads: Path, scratch: Path) -> Images:
    published = PUBLISHED.get(source.name)
    location = location or PUBLISHED[source.name].download(downloads)
    packed = location.is_file() and location.suffix.lower() in ARCHIVES
    if packed and not (published and published.archive):
        raise SettingError(f"data.path={location} is an archive. Unpack it, and give its folder.")
    if location.is_file() and not packed:
        images = read_npz(location)
    elif published:
        images = published.read(location, scratch)
    else:
        images = read_folders(location, source.image_size)
    shape, classes = list(images.pixels.shape[1:]), len(images.classes)
    if source.shape not in (None, shape) or source.classes not in (None, classes):
        raise SettingError(
            f"data.path={source.path} holds {classes} classes of shape {shape}, but the {source.name} benchmark has "
            f"{source.classes} of shape {source.shape}. Set benchmark= to the one that it belongs to, or to custom."
        )
    side = source.image_size or (MIN_SIDE if max(shape[:2]) < MIN_SIDE else None)
    return replace(images, pixels=resize(images.pixels, (side, side, shape[2]))) if side else images
