"""A folder of image files to `Images`. Classes and splits come from its folders or its tables, never from a guess."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from cl_sweeps.data.images import Images, natural_order
from cl_sweeps.data.readers.columns import refuse_several_labels, same_classes
from cl_sweeps.data.readers.decode import decode_files
from cl_sweeps.data.readers.folders import LAYOUT, Layout, class_labels, find_layout, splits_in_paths
from cl_sweeps.data.readers.label_files import FOLDERS, find_tables, unread_splits, unread_tables
from cl_sweeps.data.readers.merge import TableLabels, given_labels, given_splits
from cl_sweeps.data.readers.names import are_parts, no_class, only_hold_files, some
from cl_sweeps.data.readers.tables import OR_FOLDERS, Table
from cl_sweeps.data.readers.tree import File, Tree
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Source

Labels = dict[File, str]
Splits = dict[File, str]


def read_collection(whole: Tree, source: Source) -> Images:
    notes: list[str] = []
    tree = whole.without_masks()
    tables = find_tables(tree, source.labels, source.label_column)
    listed = given_splits(tables, notes)
    in_paths = splits_in_paths(tree.images)
    images = tree.images
    if "train" in listed.values():  # then an image that no list has is not for training
        images = [image for image in images if image in listed or in_paths.get(image) in ("test", "val")]

    labels, splits = labels_and_splits(tree, images, tables, source, in_paths | listed, notes)
    if source.labels is None:
        refuse_held_out_in_training(splits, listed)
    parts = divided(tree.root, {image: labels[image] for image in images if image in labels}, splits | listed)
    if len(parts) == 1 and not listed and source.labels is None:
        refuse_unread_splits(tree)

    used = set().union(*parts)
    if unused := [image for image in whole.images if image not in used]:
        notes.append(f"Images with no class or no split are left out: {len(unused):,}, such as {unused[0]}.")
    notes += table_notes(tables)
    return replace(decode_labelled(parts, source.image_size, source.network_size), notes=notes)


def divided(root: Path, labels: Labels, splits: Splits) -> list[Labels]:
    """The training images, then the test and validation images if there are any."""
    markers = no_class(labels.values())
    parts: dict[str, Labels] = {"train": {}, "test": {}, "val": {}}
    for image, label in labels.items():
        if label not in markers:
            parts[splits.get(image, "train")][image] = label
    train, *others = parts.values()
    if len(classes := set(train.values())) < 2:
        found = f"one class, {classes.pop()!r}" if classes else "no class folders with images, or labels, to train on"
        raise SettingError(f"data.path={root} has {found}, and at least two are needed. {LAYOUT}.")
    spelling = {name.casefold(): name for name in sorted(classes)}  # test/cat is train/Cat
    held_out = [
        {image: label if label in classes else spelling.get(label.casefold(), label) for image, label in part.items()}
        for part in others
        if part
    ]
    if held_out and classes.isdisjoint(held_out[0].values()):
        raise SettingError(
            f"data.path={root} has the classes {some(train.values())} for training, and {some(held_out[0].values())} "
            "for testing. Both need the same classes: name them alike, or join the splits if they are few-shot ones."
        )
    if len(held_out) == 2:  # validation images add no class
        held_out[1] = {image: label for image, label in held_out[1].items() if label in classes}
    return [train, *held_out]


def labels_and_splits(
    tree: Tree, images: list[File], tables: list[Table], source: Source, named: Splits, notes: list[str]
) -> tuple[Labels, Splits]:
    """Each image's class, and the split that its folders give it. `named` has every split that a list or path names."""
    try:
        layout, problem = find_layout(tree.root, images), None
    except SettingError as error:  # it is no problem if a table has the labels
        layout, problem = Layout({}, {}), error
    readings = [folders for folders in map(layout.classes, layout.depths()) if not are_parts(folders.values())]

    def match_folders(labels: Labels) -> bool:
        return any(agree(labels, folders) for folders in readings)

    chosen = source.labels not in (None, FOLDERS) or source.label_column is not None
    table = given_labels(tables, source.label_column, match_folders) if chosen or not source.class_depth else None
    if table is None:
        if problem:
            raise problem
        labels = class_labels(tree.root, layout, source.class_depth, notes)
        if source.labels is None and source.class_depth is None:
            check_unread_tables(tree, tables, labels, notes)
        return labels, layout.splits
    if source.class_depth:
        raise SettingError(f"data.class_depth has no effect, since the labels are in {table.origin}. Leave it unset.")

    folders = layout.classes(1)
    if not chosen and len(set(folders.values())) > 1 and not are_parts(folders.values()):
        in_use = {image: table.labels[image] for image in images if image in table.labels}
        if merged := with_folder_names(in_use, folders, named):
            notes.append(f"The classes are the folders, which agree with {table.origin}.")
            return merged, {image: named[image] for image in merged if image not in folders} | layout.splits
        holding = {folders[image] for image in table.labels if image in folders}
        deeper = (layout.classes(depth) for depth in layout.depths() if depth > 1)
        if not only_hold_files(holding) and not any(agree(table.labels, reading) for reading in deeper):
            raise two_readings(tree, table, folders)
    if source.label_column is None:
        refuse_several_labels(table.labels.values(), table.origin)
    notes.append(f"Labels are read from {table.origin}.")
    in_paths = splits_in_paths(list(table.labels))
    held_out_classes = {table.labels[image] for image, split in in_paths.items() if split != "train"}
    elsewhere = {label for image, label in table.labels.items() if in_paths.get(image, "train") == "train"}
    is_a_class = len(held_out_classes) == 1 and not held_out_classes & elsewhere and not problem  # such as `test tube`
    return table.labels, {} if is_a_class else in_paths


def agree(table: Labels, folders: Labels) -> bool:
    """Whether a table groups images as their folders do, and gives no folder another's name."""
    shared = [image for image in table if image in folders and table[image]]
    labels, names = [table[image] for image in shared], [folders[image] for image in shared]
    known = {name.casefold() for name in set(names)}
    swapped = any(
        label.casefold() in known and label.casefold() != name.casefold() and not label.isdigit()
        for label, name in set(zip(labels, names, strict=True))
    )
    return bool(shared) and same_classes(labels, names) and not swapped


def with_folder_names(table: Labels, folders: Labels, splits: Splits) -> Labels | None:
    """The folders' classes, with the held-out images that only the table labels. None if the two disagree."""
    names = {table[image]: folders[image] for image in table if image in folders}
    if names and not (agree(table, folders) and set(names.values()) == set(folders.values())):
        return None
    names = names or {name: name for name in folders.values()}
    others = {image: label for image, label in table.items() if image not in folders}
    if any(label not in names or splits.get(image) not in ("test", "val") for image, label in others.items()):
        return None
    return folders | {image: names[label] for image, label in others.items()}


def two_readings(tree: Tree, table: TableLabels, folders: Labels) -> SettingError:
    """The message shows an image whose label is not that of most others in its folder, or not the folder's."""
    labels = table.labels
    shared = [image for image in labels if image in folders]
    pairs = Counter((folders[image], labels[image]) for image in shared)
    usual = {folder: label for (folder, label), _ in reversed(pairs.most_common())}
    odd = next((image for image in shared if labels[image] != usual[folders[image]]), None)
    odd = odd or next((image for image in shared if labels[image] != folders[image]), None)
    example = f" ({odd} has the label {labels[odd]!r})" if odd else ""
    return SettingError(
        f"data.path={tree.root} has two readings. The folders give the classes {some(folders.values())}, "
        f"and {table.origin} gives {some(sorted(set(labels.values()), key=natural_order))}{example}. "
        f"Set data.labels={table.file} or data.labels=folders."
    )


def check_unread_tables(tree: Tree, tables: list[Table], folders: Labels, notes: list[str]) -> None:
    """A file such as labels.xlsx, or a labels.csv that gave no labels, must not leave part folders as the classes."""
    names = set(folders.values())
    if (columns := [name for table in tables for name in table.columns]) and (len(names) < 2 or only_hold_files(names)):
        raise SettingError(
            f"data.path={tree.root} has no class folders, and no column of {tables[0].name} looks like labels. "
            f"Set data.label_column= to one of {some(columns, 12)}. {OR_FOLDERS}."
        )
    if tables or not (unread := unread_tables(tree)):
        return
    reason = f"{unread[0]} is not a CSV or text file that names the images, such as {tree.images[0]}"
    if len(names) < 2 or only_hold_files(names):
        raise SettingError(
            f"data.path={tree.root} has no class folders, and {reason}. Save the labels as one. {OR_FOLDERS}."
        )
    notes.append(f"The classes are the folders: {reason}.")


def refuse_unread_splits(tree: Tree) -> None:
    if unread := unread_splits(tree):
        raise SettingError(
            f"data.path={tree.root} seems to give its split in {some(map(str, unread))}, and {unread[0].suffix} files "
            "are not read. Save it as train.txt and test.txt, or as CSV. To hold out a share of each class instead, "
            "set data.labels= to folders, or to the table of labels."
        )


def refuse_held_out_in_training(by_folder: Splits, listed: Splits) -> None:
    for image, split in listed.items():
        if split == "train" and by_folder.get(image) in ("test", "val"):
            raise SettingError(
                f"{image} lies in a held-out folder but is listed for training, which would leak. Move it, or set "
                "data.labels= to the list to follow, or to folders."
            )


def table_notes(tables: list[Table]) -> list[str]:
    notes = []
    for table in tables:
        if table.missing:
            count, example = len(table.missing), table.missing[0]
            notes.append(f"Rows of {table.name} whose image is not there are left out: {count:,}, such as {example}.")
        if repeats := len(table.images) - len(set(table.images)):
            notes.append(f"An image that {table.name} lists again is used once; repeated rows: {repeats:,}.")
    return notes


def decode_labelled(splits: list[Labels], image_size: int | None = None, network_size: int | None = None) -> Images:
    """From the training images, then the test and validation images if there are any. Each is sorted by class."""
    classes = sorted({label for split in splits for label in split.values()}, key=natural_order)
    for name, split in zip(("training", "test"), splits, strict=False):
        present = set(split.values())
        if missing := [label for label in classes if label not in present]:
            raise SettingError(
                f"Class {missing[0]!r} has no {name} images in data.path. Add some, or remove the class."
            )
    numbers = {label: number for number, label in enumerate(classes)}
    rows = [row for split in splits for row in sorted(split.items(), key=lambda row: numbers[row[1]])]
    pixels, depth = decode_files([image.path for image, _ in rows], len(splits[0]), image_size, network_size)
    labels = np.array([numbers[label] for _, label in rows], dtype=np.int64)
    validation_count = len(splits[2]) if len(splits) > 2 else 0
    return Images(pixels, labels, len(splits[0]), classes, validation_count=validation_count, depth=depth)
