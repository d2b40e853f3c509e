"""A folder of image files to `Images`. Classes and splits come from its folders or its tables, never from a guess."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cl_sweeps.data.images import Images, natural_order
from cl_sweeps.data.readers.arrays import number_classes
from cl_sweeps.data.readers.decode import decode_files, digest_files
from cl_sweeps.data.readers.domains import labels_splits_and_domains
from cl_sweeps.data.readers.folders import LAYOUT, splits_in_paths
from cl_sweeps.data.readers.label_files import find_tables, unread_splits
from cl_sweeps.data.readers.merge import given_splits
from cl_sweeps.data.readers.names import fold, no_class, some
from cl_sweeps.data.readers.readings import Labels, Splits, labels_and_splits
from cl_sweeps.data.readers.tables import Table
from cl_sweeps.data.readers.tree import Tree
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Source

TEST_ALL = "Each class in train/ needs some in test/, beside any of the earlier classes"


def read_collection(whole: Tree, source: Source) -> Images:
    notes: list[str] = []
    tree = whole.without_masks()
    tables = find_tables(tree, source.labels, source.label_column)
    listed = given_splits(tables, notes)
    in_paths = splits_in_paths(tree.images)
    images = tree.images
    if "train" in listed.values():  # then an image that no list has is not for training
        images = [image for image in images if image in listed or in_paths.get(image) in ("test", "val")]

    domains = None
    if source.scenario == "domains":
        labels, splits, domains = labels_splits_and_domains(tree, images, tables, source, in_paths | listed, notes)
    else:
        labels, splits = labels_and_splits(tree, images, tables, source, in_paths | listed, notes)
        if with_domains := [table.name for table in tables if "domain" in map(fold, table.columns)]:
            notes.append(f"{some(with_domains)} has a column of domains. scenario=domains would learn them in turn.")
    if source.labels is None:
        refuse_held_out_in_training(splits, listed)
    labelled = {image: labels[image] for image in images if image in labels}
    parts = divided(tree.root, labelled, splits | listed, continues=source.continues)
    if source.continues and len(parts) == 1 and "test" in map(in_paths.get, set(images) - parts[0].keys()):
        raise SettingError(
            f"data.path={tree.root} has a test folder, but none of the new classes is in it. {TEST_ALL}."
        )
    if len(parts) == 1 and not listed and source.labels is None:
        refuse_unread_splits(tree)

    used = set().union(*parts)
    if unused := [image for image in whole.images if image not in used]:
        notes.append(f"Images with no class or no split are left out: {len(unused):,}, such as {unused[0]}.")
    notes += table_notes(tables)
    return replace(decode_labelled(parts, source, domains), notes=notes)


def divided(root: Path, labels: Labels, splits: Splits, *, continues: bool) -> list[Labels]:
    """The training images, then the test and validation images if there are any."""
    markers = no_class(labels.values())
    parts: dict[str, Labels] = {"train": {}, "test": {}, "val": {}}
    for image, label in labels.items():
        if label not in markers:
            parts[splits.get(image, "train")][image] = label
    train, *others = parts.values()
    classes = set(train.values())
    if continues and not classes:
        raise SettingError(f"data.path={root} has no class folders with images. Even one class needs its own folder.")
    if len(classes) < 2 and not continues:
        found = f"one class, {classes.pop()!r}" if classes else "no class folders with images, or labels, to train on"
        raise SettingError(f"data.path={root} has {found}, and at least two are needed. {LAYOUT}.")
    spelling = {name.casefold(): name for name in sorted(classes)}  # test/cat is train/Cat
    held_out = [
        {image: label if label in classes else spelling.get(label.casefold(), label) for image, label in part.items()}
        for part in others
        if part
    ]
    if held_out and classes.isdisjoint(held_out[0].values()):
        if continues:
            raise SettingError(f"data.path={root} has no test images of {some(train.values())}. {TEST_ALL}.")
        raise SettingError(
            f"data.path={root} has the classes {some(train.values())} for training, and {some(held_out[0].values())} "
            "for testing. Both need the same classes: name them alike, or join the splits if they are few-shot ones."
        )
    if len(held_out) == 2:  # validation images add no class
        held_out[1] = {image: label for image, label in held_out[1].items() if label in classes}
    return [train, *held_out]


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


def decode_labelled(splits: list[Labels], source: Source | None = None, domains: Labels | None = None) -> Images:
    """From the training images, then the test and validation images if there are any. Each is sorted by class."""
    classes = sorted({label for split in splits for label in split.values()}, key=natural_order)
    for name, split in zip(("training", "test"), splits, strict=False):
        if name == "training" and source and source.continues:
            continue
        present = set(split.values())
        if missing := [label for label in classes if label not in present]:
            raise SettingError(
                f"Class {missing[0]!r} has no {name} images in data.path. Add some, or remove the class."
            )
    numbers = {label: number for number, label in enumerate(classes)}
    rows = [row for split in splits for row in sorted(split.items(), key=lambda row: numbers[row[1]])]
    paths, train_count = [image.path for image, _ in rows], len(splits[0])
    labels = np.array([numbers[label] for _, label in rows], dtype=np.int64)
    fields: dict[str, Any] = {"validation_count": len(splits[2]) if len(splits) > 2 else 0}
    if domains is not None:
        fields["domains"], fields["domain_names"] = number_classes(
            np.array([domains[image] for image, _ in rows]), None
        )
    if source and source.originals:
        pixels, depth, levels = digest_files(paths, train_count)
        fields |= {"files": paths, "file_levels": levels}
    else:
        sizes = (source.image_size, source.network_size) if source else ()
        pixels, depth = decode_files(paths, train_count, *sizes)
    return Images(pixels, labels, train_count, classes, depth=depth, **fields)
