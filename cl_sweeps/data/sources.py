"""Where each benchmark's images are found, and which reader they go to."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from cl_sweeps.data.images import Images
from cl_sweeps.data.readers.array_files import ARCHIVES, ARRAY_SUFFIXES, read_array_file, read_array_folder
from cl_sweeps.data.readers.collection import read_collection
from cl_sweeps.data.readers.decode import MIN_SIDE, resize
from cl_sweeps.data.readers.domains import DOMAIN_LAYOUT
from cl_sweeps.data.readers.folders import LAYOUT
from cl_sweeps.data.readers.label_files import FOLDERS, label_candidates
from cl_sweeps.data.readers.names import some
from cl_sweeps.data.readers.published import PUBLISHED
from cl_sweeps.data.readers.tree import Tree, walk
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Source

QUICK = Path(__file__).parent / "quick" / "fashion_mnist_sample.npz"


def locate(source: Source) -> Path | None:
    """The file or folder that holds the images; None if they have to be downloaded."""
    published = PUBLISHED.get(source.name)
    if source.path is None:
        if source.scenario == "domains":
            raise no_domains(f"benchmark={source.name} without data.path=")
        if not published and source.name != "quick":
            raise SettingError(f"benchmark={source.name} needs data.path=. {LAYOUT}.")
        return None if published else QUICK
    path = Path(source.path)
    if not path.exists():
        raise SettingError(f"data.path={path} does not exist. Give the data's folder or an .npz file.")
    if path.is_dir() and source.name == "quick":
        raise SettingError(f"data.path={path} is a folder. Add benchmark=custom, or the benchmark that it belongs to.")
    return published.locate(path) if published else path


def no_domains(what: str) -> SettingError:
    return SettingError(
        f"{what} has no domains. {DOMAIN_LAYOUT}, with benchmark=custom. "
        "benchmark=quick_domains, permuted_mnist and rotated_mnist make their own."
    )


def is_collection(source: Source, location: Path) -> bool:
    """Whether a source is a folder of the user's own."""
    return source.name not in PUBLISHED and location.is_dir()


def resolve(source: Source, location: Path | None) -> Source:
    """The source with the whole path of its label file, and without a `network_size` that changes nothing."""
    if location is None or not is_collection(source, location):
        refuse_folder_settings(source)
        return source.model_copy(update={"network_size": None})
    if source.image_size:
        source = source.model_copy(update={"network_size": None})
    if source.labels is None or source.labels == FOLDERS:
        return source
    typed = Path(source.labels).expanduser()
    for path in (location / typed, typed):
        if path.is_file():
            return source.model_copy(update={"labels": os.path.abspath(path)})  # noqa: PTH100 (links stay as they are)
    raise SettingError(
        f"data.labels={source.labels} is not a file in data.path or in the working folder. "
        f"Give the table or list that holds the labels, or data.labels={FOLDERS}."
    )


def refuse_folder_settings(source: Source) -> None:
    for name in ("labels", "label_column", "class_depth"):
        if (value := getattr(source, name)) is not None:
            raise SettingError(
                f"data.{name}={value} has no effect on {source.path or source.name}, which holds its own labels. "
                "Leave it unset: it is for benchmark=custom with a folder of image files."
            )


def files(source: Source, location: Path | None) -> list[str]:
    """Every file that reading a source may depend on."""
    if location is None:
        return []
    if location.is_file():
        return [str(location)]
    if source.name in PUBLISHED:
        return [file.path for file in walk(location)]
    tree = Tree.of(location)
    if not tree.images:
        return [file.path for file in tree.others if file.suffix in ARRAY_SUFFIXES]
    return [file.path for file in tree.images + label_candidates(tree, source.labels)]


def read(source: Source, location: Path | None, downloads: Path, scratch: Path) -> Images:
    images = read_location(source, location or PUBLISHED[source.name].download(downloads), scratch)
    shape, classes = list(images.pixels.shape[1:]), len(images.classes)
    if classes < 2 and not source.continues:
        raise SettingError(f"data.path={source.path} has one class, {images.classes[0]}, and at least two are needed.")
    if source.scenario == "domains":
        check_domains(images, source)
    if source.shape not in (None, shape) or source.classes not in (None, classes):
        raise SettingError(
            f"data.path={source.path} holds {classes} classes of shape {shape}, but the {source.name} benchmark has "
            f"{source.classes} of shape {source.shape}. Set benchmark= to the one that it belongs to, or to custom."
        )
    side = source.image_size or (MIN_SIDE if max(shape[:2]) < MIN_SIDE else None)
    pixels = resize(images.pixels, (side, side, shape[2])) if side and not source.originals else images.pixels
    notes = images.notes + general_notes(images)
    if source.name not in PUBLISHED:
        notes += copy_notes(images)
    return replace(images, pixels=pixels, notes=notes)


def check_domains(images: Images, source: Source) -> None:
    """Class folders with subfolders, taken for domains with classes, would have no class in two domains."""
    if images.domains is None:
        raise no_domains(f"data.path={source.path}")
    if source.continues:
        return
    domains = some(images.domain_names)
    if len(images.domain_names) < 2:
        raise SettingError(f"data.path={source.path} has one domain, {domains}. scenario=domains needs at least two.")
    if len(np.unique(images.labels * len(images.domain_names) + images.domains)) == len(images.classes):
        raise SettingError(
            f"data.path={source.path}: the domains {domains} share none of the classes {some(images.classes)}. "
            "Name each class alike in all domains, or leave out scenario=domains."
        )


def read_location(source: Source, location: Path, scratch: Path) -> Images:
    published, domains = PUBLISHED.get(source.name), source.scenario == "domains"
    if is_collection(source, location):
        tree = Tree.of(location)
        if tree.images:
            return read_collection(tree, source)
        refuse_folder_settings(source)
        return read_array_folder(tree, domains=domains)
    packed = location.suffix.lower() in ARCHIVES
    if published and (location.is_dir() or (packed and published.archive)):
        return published.read(location, scratch)
    return read_array_file(location, domains=domains)


def general_notes(images: Images) -> list[str]:
    notes = []
    if images.depth.ranges is not None:
        notes.append("Images of more than 8 bits are scaled from the darkest to the brightest of the training images.")
    elif images.depth.levels not in (None, (0, 255)):
        notes.append("Values from {:g} to {:g} are read as black to white.".format(*images.depth.levels or ()))
    if not images.test_count and images.domains is None:
        notes.append("The data has no labelled test split, so data.test_share of each class is held out.")
    if images.validation_count:
        notes.append(f"Its {images.validation_count:,} validation images are scored when validation= is set.")
    return notes


def copy_notes(images: Images) -> list[str]:
    """Copies stay, since published splits have them too."""
    digests = [hashlib.sha256(image.tobytes()).digest() for image in images.pixels]
    training = set(digests[: images.train_count])
    if leaked := sum(digest in training for digest in digests[images.train_count :]):
        return [f"Held-out images that are copies of training images, which flatters the scores: {leaked:,}."]
    if not images.test_count and (copies := images.train_count - len(training)):
        return [f"Images that are copies of others, and so may be both trained and tested on: {copies:,}."]
    return []
