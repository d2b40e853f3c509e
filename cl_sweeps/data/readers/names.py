"""What the names of files, folders, columns and labels say."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile

SPLITS = {
    "train": "train|training",
    "test": "test|testing|holdout|heldout",
    "val": "val|valid|validation|crossval|eval|dev",
}
TRAIN_OR_VAL = "trainval"
SPLIT_WORD = {
    split: re.compile(f"({words})(set|data|list|labels?|images?)?")
    for split, words in (SPLITS | {TRAIN_OR_VAL: TRAIN_OR_VAL}).items()
}
PART = re.compile(r"(.*_)?(part|batch|chunk|shard|images)_?[0-9]+")
CONTAINER = re.compile(rf"(.*_)?(images?|imgs?|photos?|data)|{PART.pattern}")
NO_LABEL = "|unlabell?ed|#(n/a|value!|ref!|name[?])"  # the last are a spreadsheet's errors


@lru_cache(maxsize=4096)
def split_of(name: str) -> str | None:
    """The one split that a name such as Train, test_images or trainLabels speaks of."""
    words = re.findall("[a-z]+", name.lower()) + [word.lower() for word in re.findall("[A-Z]?[a-z]+", name)]
    found = {split for split, pattern in SPLIT_WORD.items() if any(map(pattern.fullmatch, words))}
    if found - {TRAIN_OR_VAL} == {"train", "val"} or found == {TRAIN_OR_VAL}:
        return TRAIN_OR_VAL
    return found.pop() if len(found) == 1 else None


def exact_split(name: str) -> str | None:
    """The split that a name such as Training or test_set gives, and says no more than."""
    return next((split for split, word in SPLIT_WORD.items() if word.fullmatch(fold(name).replace("_", ""))), None)


def fold(name: str) -> str:
    """One spelling of a column's name: `Class Name` is class_name."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """For each name, one spelling that it shares with those that differ from it only in case."""
    distinct = sorted(set(names))
    usual = {name.casefold(): name for name in distinct}
    return {name: usual[name.casefold()] for name in distinct}


def no_class(labels: Iterable[str]) -> set[str]:
    """The labels that mark an image as having none.

    Beside two or more classes, so do a lone negative number, and NA among plain numbers. -1 and 1 are two classes.
    """
    distinct = set(labels)

    def spelt(pattern: str) -> set[str]:
        return {label for label in distinct if re.fullmatch(pattern, label, re.I)}

    markers, negative, numbers = spelt(NO_LABEL), spelt("-[0-9]+"), spelt("0|-?[1-9][0-9]*")
    if len(numbers) > 1 and distinct - markers - numbers <= spelt("n/?a|nan"):
        markers = distinct - numbers
    if len(negative) == 1 and len(distinct - markers) > 2:
        markers |= negative
    return markers


def only_hold_files(folders: set[str]) -> bool:
    """Whether folders are all named like images/ or photos_part_2/, and so are unlikely to be classes."""
    return bool(folders) and all(CONTAINER.fullmatch(fold(name)) or split_of(name) for name in folders)


def are_parts(folders: Iterable[str]) -> bool:
    """Whether folders are all named like photos_part_2/, and so say nothing of classes."""
    return all(PART.fullmatch(fold(name)) for name in set(folders))


def shared_folders(paths: Sequence[Sequence[str]]) -> int:
    """How many folders all the paths begin with."""
    levels = (len(set(names)) == 1 for names in zip(*paths, strict=False))
    return sum(takewhile(bool, levels))


def some(names: Iterable[str], count: int = 3) -> str:
    """The first few of the names, for a message."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:count]) + (f" and {len(distinct) - count:,} more" if len(distinct) > count else "")
