"""What the folders that images lie in say of their splits and classes."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from cl_sweeps.data.readers.names import SPLITS, TRAIN_OR_VAL, no_class, only_hold_files, shared_folders, some, split_of
from cl_sweeps.data.readers.tree import File
from cl_sweeps.errors import SettingError

LAYOUT = (
    "Give a folder of class folders, one with train/ and test/ folders of them, "
    "a folder of images with a table of their labels, or an .npz file"
)

# Each split's folder is the one that the first of its patterns finds.
SPLIT_FOLDERS = {
    "train": (SPLITS["train"], TRAIN_OR_VAL),
    "test": ("test|testing", "holdout|heldout|evaluation"),
    "val": (SPLITS["val"],),
}
HELD_OUT_FOLDER = re.compile(r"test|testing|holdout|val|validation", re.I)  # `valid` is a common class

Below = dict[File, tuple[str, ...]]  # the folders between some folder and each image below it


@dataclass(frozen=True)
class Layout:
    """The images that lie in a folder which could be their class."""

    folders: Below  # without the folders of splits, and those that only wrap others
    splits: dict[File, str]  # empty if there are no folders of splits

    def classes(self, depth: int) -> dict[File, str]:
        return {file: folders[depth - 1] for file, folders in self.folders.items() if len(folders) >= depth}

    def depths(self) -> list[int]:
        """The levels at which most images have a folder, and not all the same one."""
        levels = {depth: self.classes(depth) for depth in range(1, max(map(len, self.folders.values()), default=0) + 1)}
        return [
            depth
            for depth, classes in levels.items()
            if 2 * len(classes) > len(self.folders) and len(set(classes.values())) > 1
        ]

    def recurs(self, depth: int) -> bool:
        """Whether several names at a level come again in other top folders, as objects do in each recording."""
        tops = defaultdict(set)
        for file, name in self.classes(depth).items():
            tops[name].add(self.folders[file][0])
        return sum(len(found) > 1 for found in tops.values()) > 1

    def is_alphabetical(self) -> bool:
        """Whether the top folders only sort the next by their first letters, as in a/abbey and b/bakery."""
        return all(len(folders) > 1 and folders[1][0] == folders[0] for folders in self.folders.values())

    def choices(self) -> str:
        return ", or ".join(
            f"data.class_depth={depth} for {some(self.classes(depth).values())}" for depth in self.depths()
        )


def subfolders(below: Below) -> dict[str, Below]:
    groups: dict[str, Below] = defaultdict(dict)
    for file, folders in below.items():
        if folders:
            groups[folders[0]][file] = folders[1:]
    return dict(groups)


def has_subfolders(below: Below) -> bool:
    return any(below.values())


def unwrapped(below: Below) -> Below:
    """The images that lie in subfolders, past any folder that only wraps others, as unpacking an archive leaves."""
    while len(groups := subfolders(below)) == 1:
        (inner,) = groups.values()
        if 2 * sum(map(bool, inner.values())) <= len(inner):
            break
        below = inner
    return {file: folders for file, folders in below.items() if folders}


def split_folder(split: str, groups: dict[str, Below], root: Path) -> str | None:
    """The folder named like Train, training_set or seg_train. Among classes, `test tube` is one more class."""
    names = [name for name in groups if split == "train" or split_of(name) != TRAIN_OR_VAL]
    only_splits = all(map(split_of, groups))
    for words in SPLIT_FOLDERS[split]:
        exact = [name for name in names if re.fullmatch(words, name, re.I)]
        like = [name for name in names if re.fullmatch(rf"(.*[^a-z])?({words})(set|data)?([^a-z].*)?", name, re.I)]
        found = exact or [name for name in like if only_splits or has_subfolders(groups[name])]
        if len(found) > 1:
            raise SettingError(
                f"data.path={root}: both {found[0]}/ and {found[1]}/ could be the {split} split. Keep one."
            )
        if found:
            return found[0]
    return None


def with_splits_first(below: Below) -> Below:
    """cat/train/ and cat/test/, as if they were train/cat/ and test/cat/."""
    for level in range(1, max(map(len, below.values()), default=0)):
        names = {folders[level] for folders in below.values() if len(folders) > level}
        splits = {split_of(name) for name in names}
        if "train" in splits and len(splits) == len(names) > 1 and None not in splits:
            return {
                file: (folders[level], *folders[:level], *folders[level + 1 :])
                for file, folders in below.items()
                if len(folders) > level
            }
    return below


def find_layout(root: Path, images: list[File]) -> Layout:
    """A folder named train is a class, not a split, if it holds no folders."""
    below = unwrapped({file: file.folders for file in images})
    tops = {folders[0] for folders in below.values()}
    if len(tops) > 1 and (unlabelled := no_class(tops)):
        below = unwrapped({file: folders for file, folders in below.items() if folders[0] not in unlabelled})
    if not any(map(split_of, tops)):
        below = with_splits_first(below)
    groups = subfolders(below)
    train = split_folder("train", groups, root)
    held_out = {split: name for split in ("test", "val") if (name := split_folder(split, groups, root))}
    if train is None or not has_subfolders(groups[train]):
        if held_out and (train or any(has_subfolders(groups[name]) for name in held_out.values())):
            name = next(iter(held_out.values()))
            raise SettingError(f"data.path={root} has {name}/, but no train/ with class folders. {LAYOUT}.")
        return Layout(below, {})
    if not held_out and len(groups) > 1:
        other = next(name for name in groups if name != train)
        raise SettingError(
            f"data.path={root} has {train}/ and {other}/, which could be splits or classes. If they are splits, "
            f"name the second test/. If {train} is a class, keep its images directly in its folder."
        )
    return split_layout({"train": groups[train]} | {split: groups[name] for split, name in held_out.items()})


def split_layout(whole: dict[str, Below]) -> Layout:
    """From the images below each split's folder. A held-out split whose folders cannot be classes is left out."""
    parts = {split: unwrapped(below) for split, below in whole.items()}
    names = {split: {name for folders in part.values() for name in folders} for split, part in parts.items()}
    tops = {split: {folders[0] for folders in part.values()} for split, part in parts.items()}
    alike = [split for split in parts if len(names[split] & names["train"]) > 1]
    if any(tops[split].isdisjoint(tops["train"]) for split in alike):
        # The classes lie deeper. The folder of a split's only recording is then no wrapper.
        parts = {split: {file: folders for file, folders in below.items() if folders} for split, below in whole.items()}
    layout = Layout({}, {})
    for split, part in parts.items():
        if split in alike or len(tops[split]) > 1 or tops[split] & tops["train"]:
            layout.folders.update(part)
            layout.splits.update(dict.fromkeys(part, split))
    return layout


def class_labels(root: Path, layout: Layout, depth: int | None, notes: list[str]) -> dict[File, str]:
    """Each image's class folder, at the level that `data.class_depth` gives, or else at the only one that fits."""
    depths = layout.depths()
    if depth is not None:
        if depth not in depths:
            remedy = f"Use {layout.choices()}" if depths else "Leave it unset"
            raise SettingError(f"data.class_depth={depth}: {root} has no class folders at that level. {remedy}.")
        return layout.classes(depth)
    deeper = [level for level in depths if level > 1]
    tops = set(layout.classes(1).values())
    if deeper and (any(map(layout.recurs, deeper)) or only_hold_files(tops) or layout.is_alphabetical()):
        domains = " If the top folders are domains to learn in turn, set scenario=domains."
        raise SettingError(
            f"data.path={root} has folders at several levels that could be its classes. Set {layout.choices()}."
            + (domains if any(map(layout.recurs, deeper)) else "")
        )
    refuse_false_classes(root, layout)
    if deeper:
        names = some(layout.classes(deeper[0]).values())
        notes.append(f"The top folders are the classes. data.class_depth={deeper[0]} would take {names} instead.")
    return layout.classes(1)


def refuse_false_classes(root: Path, layout: Layout) -> None:
    """A folder beside the classes may be a split, or another copy of them all, as unpacking twice leaves."""
    groups = subfolders(layout.folders)
    for name, below in groups.items():
        if len(inner := [other for other in subfolders(below) if other in groups and other != name]) > 1:
            doubt = f"has folders of the classes {some(inner)} in it"
        elif HELD_OUT_FOLDER.fullmatch(name) and len(groups) > 1 and not layout.splits:
            doubt = "is named like a split"
        else:
            continue
        raise SettingError(
            f"data.path={root}: {name}/ lies among the classes, but {doubt}. "
            "Move it out, or set data.class_depth=1 if it is a class."
        )


def splits_in_paths(images: list[File]) -> dict[File, str]:
    """The split that a folder above each image names, for images whose classes come from a table."""
    shared = shared_folders([file.folders for file in images])
    named = {file: next(filter(None, map(split_of, file.folders[shared:])), None) for file in images}
    return {file: split for file, split in named.items() if split in SPLITS}
