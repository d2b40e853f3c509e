"""The domain of each image in a folder, for scenario=domains: a level of the folders, or a table's column."""

from collections import defaultdict
from dataclasses import replace

from cl_sweeps.data.readers.folders import HELD_OUT_FOLDER, Layout, find_layout, unwrapped
from cl_sweeps.data.readers.names import exact_split, fold, some, split_of, usual_spellings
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
        domains = spelt_alike(domains, {image: layout.splits.get(image, "") for image in domains})
        source = source.model_copy(update={"class_depth": source.class_depth and 1})
    labels, splits = labels_and_splits(tree, images, tables, source, named, notes, layout)
    labels = {image: label for image, label in labels.items() if image in domains}
    if not labels:
        raise SettingError(f"data.path={tree.root} has no class folders inside domain folders. {DOMAIN_LAYOUT}.")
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
    usual = usual_spellings(domains.values())
    return {image: usual[name] for image, name in domains.items()}, others


def without_domain_folders(tree: Tree, images: list[File], source: Source, notes: list[str]) -> tuple[Labels, Layout]:
    """The domains that the top folders give, and a layout of the class folders alone.

    With `data.class_depth=1` the classes are on top, and the domains below them.
    """
    refuse_joined_names(tree, images)
    whole = find_layout(tree.root, images)
    refuse_stray_splits(tree, whole, source.class_depth)
    flat = of_one_domain(whole)
    layout = Layout({image: folders for image, folders in whole.folders.items() if image not in flat}, whole.splits)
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
    classes = layout.classes(class_depth) | flat
    if source.class_depth is None:
        if name := next(filter(HELD_OUT_FOLDER.fullmatch, classes.values()), None):
            raise SettingError(
                f"data.path={tree.root}: {name}/ lies among the classes, but is named like a split. "
                f"Move it out, or set data.class_depth={class_depth} if it is a class."
            )
        if len(deeper) > 1:
            names = some(layout.classes(deeper[1]).values())
            notes.append(f"data.class_depth={deeper[1]} would take {names} as the classes.")
    domains = layout.classes(domain_depth) | {image: whole.splits[image] for image in flat}
    return domains, Layout({image: (name,) for image, name in classes.items()}, whole.splits)


def of_one_domain(layout: Layout) -> Labels:
    """The classes of the images in splits that have no domain folders, as test/dog beside train/photo/dog."""
    below_domains = {name.casefold() for folders in layout.folders.values() for name in folders[1:]}
    classes: Labels = {}
    for split in set(layout.splits.values()):
        own = {image: layout.folders[image] for image, found in layout.splits.items() if found == split}
        if max(map(len, own.values())) == 1 and any(name.casefold() in below_domains for (name,) in own.values()):
            classes |= {image: name for image, (name,) in own.items()}
    return classes


def refuse_joined_names(tree: Tree, images: list[File]) -> None:
    tops = {folders[0] for folders in unwrapped({image: image.folders for image in images}).values()}
    if len(training := sorted(name for name in tops if split_of(name) == "train")) > 1:
        raise SettingError(
            f"data.path={tree.root}: {some(training)} seem to name both a domain and a split. "
            "Give each its own folder, as in photo/train/ and photo/test/."
        )


def refuse_stray_splits(tree: Tree, layout: Layout, class_depth: int | None) -> None:
    """Folders of splits stay in a layout if others lie beside them. `train` alone is a class of DomainNet."""
    for depth in range(2, max(map(len, layout.folders.values()), default=0) + 1):
        names = layout.classes(depth)
        splits = {name: exact_split(name) for name in set(names.values())}
        if "train" not in splits.values() or not {"test", "val"} & set(splits.values()):
            continue
        hold_folders = any(splits[name] and len(layout.folders[image]) > depth for image, name in names.items())
        if hold_folders or depth != class_depth:
            strays = ("/".join(layout.folders[image][:depth]) for image, name in names.items() if not splits[name])
            raise SettingError(
                f"data.path={tree.root} has folders of splits, and at their level also {some(strays) or 'others'}. "
                "Keep every domain's classes in train/, test/ or val/, and move other folders out."
            )


def spelt_alike(names: Labels, places: Labels) -> Labels:
    """photo/Dog is sketch/dog: names that differ only in case are one, unless they lie side by side in some place."""
    spellings = defaultdict(set)
    for name, place in {(name, places[image]) for image, name in names.items()}:
        spellings[name.casefold(), place].add(name)
    apart = {folded for (folded, _), found in spellings.items() if len(found) > 1}
    usual = usual_spellings(names.values())
    return {image: name if name.casefold() in apart else usual[name] for image, name in names.items()}
