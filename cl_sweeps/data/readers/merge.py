"""The one split and the one label that a folder's tables give each image. A contradiction is refused."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from cl_sweeps.data.readers.columns import (
    LIKELY_LABEL,
    are_measurements,
    label_columns,
    named_column,
    same_classes,
    spellings,
)
from cl_sweeps.data.readers.names import TRAIN_OR_VAL, fold, some
from cl_sweeps.data.readers.tables import OR_FOLDERS, Table
from cl_sweeps.data.readers.tree import File
from cl_sweeps.errors import SettingError

Judge = Callable[[dict[File, str]], bool]


@dataclass(frozen=True)
class TableLabels:
    labels: dict[File, str]
    origin: str  # the tables and their columns, in words
    file: str  # what `data.labels` would be set to


def given_splits(tables: list[Table], notes: list[str]) -> dict[File, str]:
    listed: dict[File, dict[str, str]] = defaultdict(dict)  # the table that puts an image in each split
    for table in tables:
        for image, split in zip(table.images, table.splits, strict=True):
            if split:
                listed[image][split] = table.name
    splits: dict[File, str] = {}
    for image, places in listed.items():
        held_out = next((split for split in ("test", "val") if split in places), None)
        trained = places.get("train") or (held_out == "test" and places.get(TRAIN_OR_VAL))
        if held_out and trained:
            raise SettingError(
                f"{image} is a training image in {trained} and a {held_out} image in {places[held_out]}, which would "
                "leak. Keep it in one split. If the files are of different splittings, set data.labels= to one of them."
            )
        splits[image] = held_out or "train"
    if twice := sum("test" in places and "val" in places for places in listed.values()):
        notes.append(f"Images listed for both validation and testing are test images only: {twice:,}.")
    if splits:
        notes.append(f"Splits are read from {some(table.name for table in tables if any(table.splits))}.")
    return splits


def joined(tables: list[Table]) -> list[Table]:
    """Tables with the same columns as one, so that a short test list is read as its training list is."""
    groups = defaultdict(list)
    for table in tables:
        if table.columns:
            groups[tuple(map(fold, table.columns))].append(table)
    whole = []
    for group in groups.values():
        parts = zip(*(table.columns.values() for table in group), strict=True)
        columns = {
            name: [cell for cells in part for cell in cells] for name, part in zip(group[0].columns, parts, strict=True)
        }
        images = [image for table in group for image in table.images]
        splits = [split for table in group for split in table.splits]
        whole.append(Table(some(table.name for table in group), images, columns, splits, []))
    return sorted(whole, key=is_held_out)


def is_held_out(table: Table) -> bool:
    return set(table.splits) <= {"test", "val"}


def given_labels(tables: list[Table], label_column: str | None, match_folders: Judge) -> TableLabels | None:
    """None if no table has labels."""
    used: list[tuple[Table, str, list[str]]] = []  # each with the name and the cells of its labels
    for table in joined(tables):
        if used and is_held_out(table):
            options = held_out_columns(table, *used[0])
        else:
            options = named_column(table, label_column) if label_column else label_columns(table)
        if options:
            name = one_column(table, options, match_folders)
            used.append((table, name, options[name]))
    if label_column and not used:
        columns = some((name for table in tables for name in table.columns), 12)
        remedy = f"The columns are {columns}" if columns else "No table of labels is read: set data.labels= to one"
        raise SettingError(f"data.label_column={label_column} is not a column of a table of the images. {remedy}.")
    if not used:
        return None

    spelling = spellings([cell for _, _, cells in used for cell in cells], as_written=label_column is not None)
    found: dict[File, tuple[str, str]] = {}  # each image's label, and the table that gave it
    for table, _, cells in used:
        for image, cell in zip(table.images, cells, strict=True):
            if cell and found.setdefault(image, (spelling[cell], table.name))[0] != spelling[cell]:
                label, first = found[image]
                where = "" if first == table.name else f" in {table.name}"
                raise SettingError(
                    f"{image} has the label {label!r} in {first}, and {cell!r}{where}. Give each image one "
                    "class, or set data.labels= to the one file to use, or to folders."
                )
    labels = {image: label for image, (label, _) in found.items()}
    test = {
        image for table in tables for image, split in zip(table.images, table.splits, strict=True) if split == "test"
    }
    if len({labels[image] for image in test if image in labels}) == 1:  # a placeholder, as in a competition
        labels = {image: label for image, label in labels.items() if image not in test}
    origin = " and ".join(f"{table.name} ({name})" for table, name, _ in used)
    file = next(table.name for table in tables if used[0][0].name.startswith(table.name))
    return TableLabels(labels, origin, file)


def one_column(table: Table, options: dict[str, list[str]], match_folders: Judge) -> str:
    """The only column that could be the labels, or the one that matches the folders.

    The folders may be sites or patients, so they do not outweigh a column that is named like labels.
    """
    names = list(options)
    if len(names) > 1:
        names = [name for name in names if LIKELY_LABEL.search(fold(name))] or names
        names = [name for name in names if match_folders(dict(zip(table.images, options[name], strict=True)))]
    if not names:
        raise SettingError(
            f"{table.name} has several columns that could be the labels: {some(options, 12)}. "
            f"Set data.label_column= to one; one-hot columns are read if no row has two classes. {OR_FOLDERS}."
        )
    if are_measurements(options[names[0]]):
        raise SettingError(f"{table.name}: column {names[0]} has fractions. Set data.label_column= to one of classes.")
    return names[0]


def held_out_columns(table: Table, training: Table, name: str, labels: list[str]) -> dict[str, list[str]]:
    """The labels of a test table whose columns are not the training table's. It may have none, as on Kaggle."""
    if same := named_column(table, name):
        return same
    for other in map(fold, table.columns):  # the classes' numbers, where the training table has their names too
        for numbers in named_column(training, other).values():
            if same_classes(numbers, labels):
                names = dict(zip(numbers, labels, strict=True))
                found = named_column(table, other).items()
                return {key: [names.get(cell, cell) for cell in cells] for key, cells in found}
    classes, known = set(labels), set(map(fold, training.columns))
    others = [other for other in table.columns if fold(other) not in known]
    columns = {key: cells for other in others for key, cells in named_column(table, other).items()}
    return {key: cells for key, cells in columns.items() if 2 * sum(cell in classes for cell in cells) > len(cells)}
