"""The domain of each image in a folder, for scenario=domains: a level of the folders, or a table's column."""

from collections import defaultdict
from dataclasses import replace

from cl_sweeps.data.readers.folders import HELD_OUT_FOLDER, Layout, find_layout
from cl_sweeps.data.readers.names import exact_split, fold, some
from cl_sweeps.data.readers.readings import Labels, Splits, labels_and_splits
from cl_sweeps.data.readers.tables import Table
from cl_sweeps.data.readers.tree import File, Tree
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Source

DOMAIN_LAYOUT = (
    "scenario=domains needs folders of the form domain/class/image, a table with a column called domain, "
    "or an .npz file with an array of domains"
)


def labels_splits_and_domains(
    tree: Tree, images: list[File], tables: list[Table], source: Source, named: Splits, notes: list[str]
) -> tuple[Labels, Splits, Labels]:
    """`labels_and_splits`, and each image's domain. An image with no domain has no label."""
    domains, tables = without_domain_column(tables, notes)
    layout = None
    if not domains:
        domains, layout = without_domain_folders(tree, images, source, notes)
        source = source.model_copy(update={"class_depth": source.class_depth and 1})
    labels, splits = labels_and_splits(tree, images, tables, source, named, notes, layout)
    labels = {image: label for image, label in labels.items() if image in domains}
    if not labels:
        raise SettingError(f"data.path={tree.root} has no class folders inside domain folders. {DOMAIN_LAYOUT}.")
    domains = spelt_alike(domains, {image: splits.get(image, "train") for image in domains})
    return spelt_alike(labels, domains), splits, domains


def without_domain_column(tables: list[Table], notes: list[str]) -> tuple[Labels, list[Table]]:
    """The domains that the tables give, and the tables without that column."""
    domains: Labels = {}
    others = []
    for table in tables:
        column = next((name for name in table.columns if fold(name) == "domain"), None)
        others.append(replace(table, columns={name: cells for name, cells in table.columns.items() if name != column}))
        if column is None:
            continue
        notes.append(f"Domains are read from {table.name}.")
        for image, cell in zip(table.images, table.columns[column], strict=True):
            if cell and domains.setdefault(image, cell) != cell:
                raise SettingError(f"{table.name} puts {image} in both {domains[image]!r} and {cell!r}. Keep one.")
    return domains, others


def without_domain_folders(tree: Tree, images: list[File], source: Source, notes: list[str]) -> tuple[Labels, Layout]:
    """The domains that the top folders give, and a layout of the class folders alone.

    With `data.class_depth=1` the classes are on top, and the domains below them.
    """
    layout = find_layout(tree.root, images)
    depths = layout.depths()
    if source.class_depth not in (None, *depths):
        raise SettingError(
            f"data.class_depth={source.class_depth}: {tree.root} has no class folders at that level. Leave it unset."
        )
    others = [depth for depth in depths if depth != source.class_depth]
    if not others:
        raise SettingError(f"data.path={tree.root} has no folders of domains. {DOMAIN_LAYOUT}.")
    domain_depth, *deeper = others
    class_depth = source.class_depth or (deeper[0] if deeper else domain_depth + 1)
    classes = layout.classes(class_depth)
    if source.class_depth is None:
        refuse_splits_among_classes(tree, layout, class_depth)
        if len(deeper) > 1:
            names = some(layout.classes(deeper[1]).values())
            notes.append(f"data.class_depth={deeper[1]} would take {names} as the classes.")
    return layout.classes(domain_depth), Layout({image: (name,) for image, name in classes.items()}, layout.splits)


def refuse_splits_among_classes(tree: Tree, layout: Layout, depth: int) -> None:
    """`train` is a class of DomainNet, but then it holds no folders."""
    for image, name in layout.classes(depth).items():
        if HELD_OUT_FOLDER.fullmatch(name) or (len(layout.folders[image]) > depth and exact_split(name)):
            raise SettingError(
                f"data.path={tree.root}: {name}/ in {image} lies among the classes, but is named like a split. Keep "
                f"every domain's classes in train/ or test/ folders, or set data.class_depth={depth} if it is a class."
            )


def spelt_alike(names: Labels, places: Labels) -> Labels:
    """photo/Dog is sketch/dog: names that differ only in case are one, unless they lie side by side in some place."""
    spellings = defaultdict(set)
    for name, place in {(name, places[image]) for image, name in names.items()}:
        spellings[name.casefold(), place].add(name)
    apart = {folded for (folded, _), found in spellings.items() if len(found) > 1}
    usual = {name.casefold(): name for name in sorted(set(names.values())) if name.casefold() not in apart}
    return {image: usual.get(name.casefold(), name) for image, name in names.items()}
