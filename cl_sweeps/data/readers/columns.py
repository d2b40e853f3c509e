"""Which of a table's columns hold its splits and its labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from cl_sweeps.data.readers.names import fold, some, split_of
from cl_sweeps.data.readers.tables import OR_FOLDERS, Table
from cl_sweeps.errors import SettingError

SPLIT_HEADER = re.compile(r"(.*_)?(split|partition)")
FLAG_HEADER = re.compile(r"(is_?)?(train|training|test|val|valid|validation)(_image|_img|_set)?")
LABEL_HEADER = re.compile(r"(labels?|class|target)_?(name|id|idx|index)?")
LIKELY_LABEL = re.compile(r"label|class|target|categor|species|breed|genus|family|diagnos|one_hot")
POSSIBLE_LABEL = re.compile(rf"{LIKELY_LABEL.pattern}|kind|type")
NEVER_A_LABEL = re.compile(
    r"(.*_)?(width|height|channels|bytes|[xy]_?(min|max|[12])|bbox|date|time|timestamp|url|licen[cs]e|k?fold)"
    r"|[wh]|file_?size|format|extension|caption|comments?|notes?"
)
NO_HEADER = re.compile(r"column[0-9]+")
TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}
MARKS = TRUTH | {"x": True, "y": True, "n": False}  # in a column such as is_test; elsewhere they may be labels
ONE_HOT = "one-hot columns"
BOX = 4  # so many unnamed columns of numbers are a bounding box


def plain(cell: str) -> str:
    """A whole number loses the `.0` that it gets in a column with gaps."""
    return re.sub(r"^(-?[0-9]+)[.,]0+$", r"\1", cell) if cell.endswith("0") else cell


def as_flags(cells: list[str], words: dict[str, bool] = TRUTH) -> list[bool] | None:
    meanings = {cell: words.get(plain(cell).lower()) for cell in set(cells)}
    return None if None in meanings.values() else [bool(meanings[cell]) for cell in cells]


def same_classes(first: list[str], second: list[str]) -> bool:
    """Whether two columns group the rows alike, as a class's number and its name do."""
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def take_splits(table: Table, label_column: str | None) -> Table:
    """The table with the splits that its columns give, and without those columns."""
    columns, given, flagged = dict(table.columns), {}, {}
    for name, cells in table.columns.items():
        if label_column and fold(name) == fold(label_column):
            continue
        if (splits := split_column(table, name, cells)) is not None:
            given[name] = splits
            del columns[name]
        elif FLAG_HEADER.fullmatch(fold(name)) and (flags := as_flags(cells, MARKS)) is not None:
            flagged[name] = flags
    if [fold(name) for name in flagged] == ["train"] and ONE_HOT in one_hot(columns):
        flagged = {}  # the vehicle
    if flagged:
        given[some(flagged)] = flag_splits(table, flagged)
    if len({tuple(splits) for splits in given.values()}) > 1:
        raise SettingError(f"{table.name} has several columns of splits: {some(given)}. Keep one. {OR_FOLDERS}.")
    columns = {name: cells for name, cells in columns.items() if name not in flagged}
    return replace(table, columns=columns, splits=next(iter(given.values()), table.splits))


def split_column(table: Table, name: str, cells: list[str]) -> list[str | None] | None:
    meanings = {cell: split_of(cell) if len(cell) < 20 else None for cell in set(cells) if cell}
    unknown = sorted(cell for cell, split in meanings.items() if split is None)
    is_split_file = re.search("split|partition", table.name.lower().rpartition("/")[2]) and not any(table.splits)
    by_name = SPLIT_HEADER.fullmatch(fold(name)) or (is_split_file and list(table.columns) == ["column2"])
    by_cells = len(set(meanings.values()) - {None}) > max(1, len(unknown)) and len(meanings) < 8
    by_both = fold(name) in ("set", "subset", "usage") and len(unknown) < len(meanings)
    if not meanings or not (by_name or by_both or by_cells):
        return None
    if unknown:
        raise SettingError(
            f"{table.name}: column {name} has the split {unknown[0]!r}. Write train, val or test, "
            f"or leave the cell empty to leave an image out. {OR_FOLDERS}."
        )
    return [meanings.get(cell) for cell in cells]


def flag_splits(table: Table, flagged: dict[str, list[bool]]) -> list[str | None]:
    """From columns such as is_valid. Images with no flag are for training, unless that has a flag of its own."""
    kinds = [split_of(fold(name).removeprefix("is")) for name in flagged]
    rest = next((split for split in ("train", "test") if split not in kinds), None)
    splits = []
    for image, flags in zip(table.images, zip(*flagged.values(), strict=True), strict=True):
        if sum(flags) > 1:
            raise SettingError(f"{table.name} puts {image} in several splits, which would leak. Keep it in one.")
        splits.append(kinds[flags.index(True)] if any(flags) else rest)
    return splits


def one_hot(columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """The columns, with those of 0 and 1 joined into one if they give most rows a class, and none two."""
    flags = {name: found for name, cells in columns.items() if any(cells) and (found := as_flags(cells))}
    rows = list(zip(*flags.values(), strict=True))
    if len(flags) < 2 or max(map(sum, rows)) > 1 or 2 * sum(map(any, rows)) <= len(rows):
        return columns
    names = list(flags)
    others = {name: cells for name, cells in columns.items() if name not in flags}
    return {ONE_HOT: [names[row.index(True)] if any(row) else "" for row in rows], **others}


def are_measurements(cells: list[str]) -> bool:
    return all(re.fullmatch(r"-?[0-9]*[.,]?[0-9]*(e-?[0-9]+)?", cell) for cell in set(cells)) and any(
        re.search("[.,]", cell) for cell in set(cells)
    )


def label_columns(table: Table) -> dict[str, list[str]]:
    """The columns that could be the labels, one for each way of grouping the rows. An empty cell is no label."""
    columns = {
        name: [plain(cell) for cell in cells]
        for name, cells in one_hot(table.columns).items()
        if any(cells) and not NEVER_A_LABEL.fullmatch(fold(name))
    }
    numbers = [name for name, cells in columns.items() if NO_HEADER.fullmatch(name) and "".join(cells).isdigit()]
    sure = [name for name in columns if name == ONE_HOT or LABEL_HEADER.fullmatch(fold(name))]
    candidates = {}
    for name, cells in columns.items():
        if are_measurements(cells) or (len(numbers) >= BOX and name in numbers):
            continue
        recur = 1 < len(set(cells)) <= 0.75 * len(cells)
        if name in sure or (recur and (not sure or POSSIBLE_LABEL.search(fold(name)))):
            candidates[name] = cells
    distinct: dict[str, list[str]] = {}
    for name in sorted(candidates, key=lambda name: "".join(candidates[name]).isdigit()):  # names before numbers
        if not any(same_classes(candidates[name], cells) for cells in distinct.values()):
            distinct[name] = candidates[name]
    return distinct


def named_column(table: Table, name: str) -> dict[str, list[str]]:
    columns = one_hot(table.columns) | table.columns
    found = [name] if name in columns else [other for other in columns if fold(other) == fold(name)]
    return {other: [plain(cell) for cell in columns[other]] for other in found[:1]}


def refuse_several_labels(labels: Iterable[str], origin: str) -> None:
    """`rust scab`, beside the labels `rust` and `scab`, is both of them."""
    distinct = set(labels)
    for label in sorted(distinct):
        for separator in (r"\s*[,;|]\s*", r"\s+"):
            if len(parts := set(re.split(separator, label))) > 1 and parts <= distinct:
                raise SettingError(
                    f"{origin} has {label!r}, which looks like several labels. Give each image one class, "
                    "or name the column with data.label_column= if that is one."
                )


def spellings(labels: list[str], *, as_written: bool) -> dict[str, str]:
    """Each label's commonest spelling: Cat and cat are one class. But A and a may well be two."""
    variants = defaultdict(list)
    for label, _ in Counter(labels).most_common():
        variants[" ".join(label.casefold().split())].append(label)
    chosen: dict[str, str] = {}
    for key, group in variants.items():
        unclear = len(group) > 1 and len(key) < 3
        if unclear and not as_written:
            raise SettingError(
                f"The labels {group[0]!r} and {group[1]!r} could be one class or two. If one, spell them alike. "
                "If two, name their column with data.label_column=."
            )
        chosen |= {label: label if unclear else group[0] for label in group}
    return chosen
