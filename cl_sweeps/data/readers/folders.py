"""Class folders, with or without splits, to `Images`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cl_sweeps.data.images import Images, natural_order, plain_name
from cl_sweeps.data.readers.decode import decode_files, tell
from cl_sweeps.errors import SettingError

# Those that Pillow cannot read are listed too, so that such images are named and not skipped.
IMAGE = re.compile(r".*\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|avif|p[bgnp]m|jp2|tga|hei[cf]|jxl|dcm)", re.I | re.S)
SYSTEM = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
SPLITS = {"train": "train|training", "test": "test|testing", "val": "val|valid|validation|eval|dev"}
LAYOUT = "Give a folder of class folders, one with train/ and test/ folders of them, or an .npz file"

# A folder's images, each as its names from that folder down and its path.
Listing = list[tuple[tuple[str, ...], str]]
Classes = dict[str, list[str]]


def walk(
    folder: str | Path, names: tuple[str, ...] = (), above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], str]]:
    """The files below a folder that are not hidden. Links are followed, unless they lead back up."""
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as found:
        entries = [(plain_name(entry.name), entry) for entry in found]
    for name, entry in entries:
        if name.startswith(".") or name in SYSTEM:
            continue
        if entry.is_dir():
            yield from walk(entry.path, (*names, name), (*above, real))
        else:
            yield (*names, name), entry.path


def list_images(folder: Path) -> Listing:
    found = [(names, path) for names, path in walk(folder) if IMAGE.fullmatch(names[-1])]
    return sorted(found, key=lambda image: ([natural_order(name) for name in image[0]], image[1]))


def subfolders(listing: Listing) -> dict[str, Listing]:
    groups = defaultdict(list)
    for names, path in listing:
        if len(names) > 1:
            groups[names[0]].append((names[1:], path))
    return dict(groups)


def unwrapped(listing: Listing) -> dict[str, Listing]:
    """The subfolders, looking through any folder that only wraps others, as unpacking an archive leaves."""
    groups = subfolders(listing)
    while len(groups) == 1:
        (inner,) = groups.values()
        if 2 * sum(len(names) > 1 for names, _ in inner) <= len(inner):
            break
        groups = subfolders(inner)
    return groups


def as_classes(groups: dict[str, Listing]) -> Classes:
    return {name: [path for _, path in listing] for name, listing in groups.items()}


def split_folder(split: str, groups: dict[str, Listing], root: Path) -> str | None:
    """The folder named like Train, training_set or seg_train."""
    words = SPLITS[split]
    exact = [name for name in groups if re.fullmatch(words, name, re.I)]
    pattern = rf"(.*[^a-z])?({words})(set|data)?([^a-z].*)?"
    found = exact or [name for name in groups if re.fullmatch(pattern, name, re.I) and subfolders(groups[name])]
    if len(found) > 1:
        raise SettingError(f"data.path={root}: both {found[0]}/ and {found[1]}/ could be the {split} split. Keep one.")
    return found[0] if found else None


def find_classes(root: Path, listing: Listing) -> tuple[Classes, Classes]:
    """Training and test images by class. A folder named train is a class, not a split, if it holds no folders."""
    groups = unwrapped(listing)
    train, *others = (split_folder(split, groups, root) for split in SPLITS)
    held_out = [name for name in others if name]
    if train is None or not subfolders(groups[train]):
        if held_out and (train or any(subfolders(groups[name]) for name in held_out)):
            raise SettingError(f"data.path={root} has {held_out[0]}/, but no train/ with class folders. {LAYOUT}.")
        return as_classes(groups), {}
    if not held_out:
        other = next(name for name in groups if name != train) if len(groups) > 1 else None
        if other:
            raise SettingError(
                f"data.path={root} has {train}/ and {other}/, which could be splits or classes. If they are splits, "
                f"name the second test/. If {train} is a class, keep its images directly in its folder."
            )
    classes = as_classes(unwrapped(groups[train]))
    for name in held_out:
        test = as_classes(unwrapped(groups[name]))
        if len(test) > 1 or test.keys() & classes.keys():  # otherwise its images have no labels
            return classes, test
    return classes, {}


def read_folders(root: Path, image_size: int | None) -> Images:
    listing = list_images(root)
    train, test = find_classes(root, listing)
    if len(train) < 2:
        found = f"one class, {next(iter(train))!r}" if train else "no class folders with images"
        raise SettingError(f"data.path={root} has {found}, and at least two are needed. {LAYOUT}.")
    used = {path for split in (train, test) for paths in split.values() for path in paths}
    if unused := [path for _, path in listing if path not in used]:
        tell(f"Images outside the training and test classes are left out: {len(unused):,}, such as {unused[0]}.")
    if not test:
        tell("data.path has no labelled test split, so data.test_share of each class is held out.")
    return read_classes(train, test, image_size)


def read_classes(train: Classes, test: Classes, image_size: int | None) -> Images:
    classes = sorted({*train, *test}, key=natural_order)
    for split, present in (("training", train), ("test", test or train)):
        if missing := [name for name in classes if name not in present]:
            raise SettingError(
                f"Class {missing[0]!r} has no {split} images in data.path. Add some, or remove the class."
            )
    files = [(path, i) for split in (train, test) for i, name in enumerate(classes) for path in split.get(name, [])]
    pixels = decode_files([path for path, _ in files], image_size)
    labels = np.array([label for _, label in files], dtype=np.int64)
    return Images(pixels, labels, sum(map(len, train.values())), classes)
