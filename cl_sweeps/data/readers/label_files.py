"""The tables and lists that belong to a folder of images."""

import os
import re
from dataclasses import replace
from pathlib import Path

from cl_sweeps.data.readers.columns import take_splits
from cl_sweeps.data.readers.file_index import FileIndex
from cl_sweeps.data.readers.names import SPLITS, TRAIN_OR_VAL, exact_split, fold, split_of
from cl_sweeps.data.readers.tables import OR_FOLDERS, Table, one_image, read_lines, read_table
from cl_sweeps.data.readers.tree import File, Tree
from cl_sweeps.errors import SettingError

FOLDERS = "folders"
TEXT = (".csv", ".tsv", ".txt", ".tab", ".lst", ".list")
NOT_READ = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".parquet", ".mat", ".xml", ".pkl", ".npy")
NOT_LABELS = re.compile(r"submission|prediction|readme|licen[cs]e|(^|_)preds?(_|$)")
LOG = re.compile(r"(^|_)logs?(_|$)")
# test_results.csv and train_notes.txt are no lists of a split.
SCORES = re.compile(r"result|error|misclassif|score|metric|history|output|(^|_)(logs?|notes?)(_|$)")
LIKE_LABELS = re.compile(r"label|annot|meta|truth|train")
CUB_FILES = CUB_IMAGES, CUB_SPLITS, CUB_LABELS = "images.txt", "train_test_split.txt", "image_class_labels.txt"


def label_candidates(tree: Tree, labels: str | None) -> list[File]:
    """The files that may hold labels or splits. Those that `data.labels` picks come first."""
    if labels == FOLDERS:
        return []
    stems = {file.stem for file in tree.images}
    found = [file for file in tree.others if may_hold_labels(file, stems)]
    chosen = chosen_files(tree.root, labels)
    return chosen + [file for file in found if file.names not in {other.names for other in chosen}]


def may_hold_labels(file: File, image_stems: set[str]) -> bool:
    name = fold(file.stem)
    split, like_labels = split_of(file.stem), LIKE_LABELS.search(name)
    if NOT_LABELS.search(name) or (split and SCORES.search(name)) or (file.suffix == ".txt" and LOG.search(name)):
        return False
    if file.stem in image_stems and not (split or like_labels):  # the notes on one image
        return False
    return file.suffix in TEXT or (file.suffix in NOT_READ and bool(like_labels or split or "split" in name))


def chosen_files(root: Path, labels: str | None) -> list[File]:
    """The file that `data.labels` names, and those of the other splits: train1.txt brings val1.txt and test1.txt."""
    if labels is None:
        return []

    def without_split(name: str) -> str:
        words = sorted("|".join([TRAIN_OR_VAL, *SPLITS.values()]).split("|"), key=len, reverse=True)
        return re.sub("|".join(words), "*", name.lower())

    path, top = Path(labels), Path(os.path.abspath(root))  # noqa: PTH100 (links stay as they are)
    paths = [path]
    if path.name in CUB_FILES:
        paths += [other for other in map(path.with_name, CUB_FILES) if other != path and other.is_file()]
    elif split_of(path.stem):
        pattern = without_split(path.name)
        paths += [
            other for other in sorted(path.parent.iterdir()) if other != path and without_split(other.name) == pattern
        ]
    elif path.parent.parent.is_relative_to(top) and exact_split(path.parent.name):  # train/labels.csv
        others = [folder for folder in sorted(path.parent.parent.iterdir()) if exact_split(folder.name)]
        paths += [folder / path.name for folder in others if folder != path.parent and (folder / path.name).is_file()]
    return [File(one.relative_to(top).parts if one.is_relative_to(top) else (one.name,), str(one)) for one in paths]


def find_tables(tree: Tree, labels: str | None, label_column: str | None) -> list[Table]:
    """If `data.labels` picks a file, other tables can only add the splits that it lacks."""
    chosen = chosen_files(tree.root, None if labels == FOLDERS else labels)
    if chosen and chosen[0].suffix in NOT_READ:
        raise SettingError(f"data.labels={chosen[0]}: {chosen[0].suffix} files are not read. Save it as CSV.")
    files = [file for file in label_candidates(tree, labels) if file.suffix not in NOT_READ]
    if not files:
        return []
    index = FileIndex(tree.images)
    if (cub := read_cub(files, index)) and (not chosen or chosen[0].names[-1].lower() in CUB_FILES):
        return [cub]

    def read(some_files: list[File]) -> list[Table]:
        tables = (read_table(file, index, chosen=file in chosen) for file in some_files)
        return [take_splits(table, label_column) for table in tables if table]

    if not chosen:
        return without_spare_holdout(read(files))
    tables = read(chosen)
    if not tables or tables[0].name != str(chosen[0]):
        raise SettingError(
            f"data.labels={chosen[0]} names none of the images in data.path, such as {tree.images[0]}. "
            "Give a table or list with a column of their file names."
        )
    if not any(any(table.splits) for table in tables):
        lists = [file for file in files[len(chosen) :] if split_of(file.stem) or "split" in fold(file.stem)]
        tables += [replace(table, columns={}) for table in ([cub] if cub else read(lists))]
    return tables


def without_spare_holdout(tables: list[Table]) -> list[Table]:
    """holdout.txt is the test list, unless there are lists for training and for testing without it."""
    others = [table for table in tables if not re.search("h[oe]ldout", table.name, re.I)]
    return others if {"train", "test"} <= {split for table in others for split in table.splits} else tables


def read_cub(files: list[File], index: FileIndex) -> Table | None:
    """CUB-200's lists, which give each image a number, and then each number a split and a class."""
    places = {(*file.folders, file.names[-1].lower()): file for file in files}
    listing = next(
        (file for file in files if file.names[-1].lower() == CUB_IMAGES and (*file.folders, CUB_SPLITS) in places), None
    )
    if listing is None:
        return None

    def numbered(name: str) -> dict[str, str]:
        values: dict[str, str] = {}
        file = places.get((*listing.folders, name))
        for line in read_lines(file) if file else []:
            if match := re.fullmatch(r"([0-9][\w-]*|[0-9a-f-]{36})[\s,;]+(.+)", line.strip()):
                number, value = match.groups()
                if values.setdefault(number, value) != value:
                    raise SettingError(f"{file} has both {values[number]} and {value} for image {number}. Keep one.")
        return values

    paths, flags, classes = numbered(CUB_IMAGES), numbered(CUB_SPLITS), numbered(CUB_LABELS)
    if not paths:
        return None
    if not flags or not set(flags.values()) <= {"0", "1"}:
        raise SettingError(f"{CUB_SPLITS} must give each image's number, then 1 to train or 0 to test. {OR_FOLDERS}.")
    found = {number: index.matches("images/" + path) or index.matches(path) for number, path in paths.items()}
    numbers = [number for number in paths if found[number]]
    return Table(
        str(places[*listing.folders, CUB_LABELS if classes else CUB_SPLITS]),
        [one_image(listing, index, found[number], paths[number], []) for number in numbers],
        {"class": [classes.get(number, "") for number in numbers]} if classes else {},
        [{"1": "train", "0": "test"}.get(flags.get(number, "")) for number in numbers],
        [path for number, path in paths.items() if not found[number]],
    )


def unread_splits(tree: Tree) -> list[File]:
    """Files such as split.json, or train_list.mat with test_list.mat. Arrays and pickles may be saved features."""
    files = [file for file in label_candidates(tree, None) if file.suffix in set(NOT_READ) - {".npy", ".pkl"}]
    lists = [file for file in files if split_of(file.stem)]
    if len({split_of(file.stem) for file in lists}) > 1:
        return lists
    return [file for file in files if "split" in fold(file.stem)]


def unread_tables(tree: Tree) -> list[File]:
    """Files whose names promise labels, for when no table has given any."""
    return [file for file in label_candidates(tree, None) if LIKE_LABELS.search(fold(file.stem))]
