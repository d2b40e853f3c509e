"""The files below a folder, without what systems and tools have left there."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cl_sweeps.data.images import natural_order, plain_name

# Those that Pillow cannot read are listed too, so that such images are named and not skipped.
IMAGE = re.compile(r".*\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|avif|p[bgnp]m|jp2|tga|hei[cf]|jxl|dcm)", re.I | re.S)
SYSTEM = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
TOOL_FOLDERS = {"lightning_logs", "mlruns", "node_modules", "site-packages"}
# A folder that holds one of these belongs to W&B, Hydra, a Python environment or a cache.
TOOL_MARK = re.compile(r"(offline-)?run-\d{8}_\d{6}-\w+|\.hydra|pyvenv\.cfg|conda-meta|CACHEDIR\.TAG")
MASKS = re.compile(r"masks?|trimaps|segmentations?|annotations?", re.I)
IN_A_STORE = re.compile(r"runs|superseded|reports?([-_ ].*)?|wandb|code")


class File(NamedTuple):
    names: tuple[str, ...]  # from the top folder down
    path: str

    @property
    def folders(self) -> tuple[str, ...]:
        return self.names[:-1]

    @property
    def stem(self) -> str:
        return self.names[-1].rpartition(".")[0] or self.names[-1]

    @property
    def suffix(self) -> str:
        return self.names[-1][len(self.stem) :].lower()

    def __str__(self) -> str:
        return "/".join(self.names)


@dataclass(frozen=True)
class Tree:
    root: Path
    images: list[File]
    others: list[File]

    @classmethod
    def of(cls, root: Path) -> "Tree":
        """Both lists are in natural order."""
        order = cache(natural_order)
        tree = cls(root, [], [])
        for file in sorted(walk(root), key=lambda file: ([order(name) for name in file.names], file.path)):
            (tree.images if IMAGE.fullmatch(file.names[-1]) else tree.others).append(file)
        return tree

    def without_masks(self) -> "Tree":
        """Beside a folder named images, one named masks or annotations holds pictures that are not to be classified."""
        places = {
            (*folders[:i], name) for folders in {file.folders for file in self.images} for i, name in enumerate(folders)
        }
        parents = {place[:-1] for place in places if place[-1].lower() == "images"}
        masks = {place for place in places if place[:-1] in parents and MASKS.fullmatch(place[-1])}
        depths = {len(place) for place in masks}
        return replace(
            self, images=[file for file in self.images if not any(file.folders[:d] in masks for d in depths)]
        )


def walk(folder: str | Path, names: tuple[str, ...] = (), above: tuple[str, ...] = ()) -> Iterator[File]:
    """The user's own files. Links are followed, unless they lead back up."""
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as found:
        entries = [(plain_name(entry.name), entry) for entry in found]
    present = {name for name, _ in entries}
    store = "runs" in present and any(Path(folder).glob("runs/*/run.json"))
    if names and (store or is_report(folder, present) or any(map(TOOL_MARK.fullmatch, present))):
        return
    for name, entry in entries:
        if name.startswith(".") or name in SYSTEM or name in TOOL_FOLDERS or (store and IN_A_STORE.fullmatch(name)):
            continue
        if entry.is_dir():
            yield from walk(entry.path, (*names, name), (*above, real))
        else:
            yield File((*names, name), entry.path)


def is_report(folder: str | Path, present: set[str]) -> bool:
    """Whether a folder is a report that was copied out of its store."""
    return "index.html" in present and b"Made by cl_sweeps" in Path(folder, "index.html").read_bytes()
