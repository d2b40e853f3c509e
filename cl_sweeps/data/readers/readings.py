"""Whether the folders or a table give the classes. If the two disagree, the user must choose."""

from collections import Counter

from cl_sweeps.data.images import natural_order
from cl_sweeps.data.readers.columns import refuse_several_labels, same_classes
from cl_sweeps.data.readers.folders import Layout, class_labels, find_layout, splits_in_paths
from cl_sweeps.data.readers.label_files import FOLDERS, unread_tables
from cl_sweeps.data.readers.merge import TableLabels, given_labels
from cl_sweeps.data.readers.names import are_parts, only_hold_files, some
from cl_sweeps.data.readers.tables import OR_FOLDERS, Table
from cl_sweeps.data.readers.tree import File, Tree
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Source

Labels = dict[File, str]
Splits = dict[File, str]


def labels_and_splits(
    tree: Tree,
    images: list[File],
    tables: list[Table],
    source: Source,
    named: Splits,
    notes: list[str],
    layout: Layout | None = None,
) -> tuple[Labels, Splits]:
    """Each image's class, and the split that its folders give it.

    `named` has every split that a list or path names. `layout` takes the place of the images' own.
    """
    try:
        layout, problem = layout or find_layout(tree.root, images), None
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
