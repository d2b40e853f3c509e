"""What the names of files, folders, columns and labels say."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile

SPLITS = {"train": "train|training", "test": "test|testing", "val": "val|valid|validation|eval|dev"}
TRAIN_OR_VAL = "trainval"
SPLIT_WORD = {
    split: re.compile(f"({words})(set|data|list|labels?|images?)?")
    for split, words in (SPLITS | {TRAIN_OR_VAL: TRAIN_OR_VAL}).items()
}


@lru_cache(maxsize=4096)
def split_of(name: str) -> str | None:
    """The one split that a name such as Train, test_images or trainLabels speaks of."""
    words = re.findall("[a-z]+", name.lower()) + [word.lower() for word in re.findall("[A-Z]?[a-z]+", name)]
    found = {split for split, pattern in SPLIT_WORD.items() if any(map(pattern.fullmatch, words))}
    if found - {TRAIN_OR_VAL} == {"train", "val"} or found == {TRAIN_OR_VAL}:
        return TRAIN_OR_VAL
    return found.pop() if len(found) == 1 else None


def fold(name: str) -> str:
    """One spelling of a column's name: `Class Name` is class_name."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def no_class(labels: Iterable[str]) -> set[str]:
    """The labels that mark an image as having none. A lone negative number does, but -1 and 1 are two classes."""
    distinct = set(labels)
    markers = {label for label in distinct if re.fullmatch("|unlabell?ed", label, re.I)}
    negative = {label for label in distinct if re.fullmatch("-[0-9]+", label)}
    if len(negative) == 1 and len(distinct - markers) > 2:
        return markers | negative
    return markers


def shared_folders(paths: Sequence[Sequence[str]]) -> int:
    """How many folders all the paths begin with."""
    levels = (len(set(names)) == 1 for names in zip(*paths, strict=False))
    return sum(takewhile(bool, levels))


def some(names: Iterable[str], count: int = 3) -> str:
    """The first few of the names, for a message."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:count]) + (f" and {len(distinct) - count:,} more" if len(distinct) > count else "")
