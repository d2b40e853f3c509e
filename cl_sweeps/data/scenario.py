"""A data set split into tasks. Classes are renumbered so that each task's new ones are adjacent outputs."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cl_sweeps.data import gcil
from cl_sweeps.data.images import Images
from cl_sweeps.errors import SettingError
from cl_sweeps.seeds import generator
from cl_sweeps.settings import Stream


@dataclass(frozen=True)
class Task:
    number: int  # from 1
    current: slice  # output columns of the classes that are new in this task
    train: np.ndarray  # data set indices
    test_sets: list[slice]  # the label ranges scored after this task

    @property
    def past(self) -> slice:
        return slice(0, self.current.start)

    @property
    def seen(self) -> slice:
        return slice(0, self.current.stop)

    @property
    def future(self) -> slice:
        return slice(self.current.stop, None)


@dataclass(frozen=True)
class Scenario:
    tasks: list[Task]
    blocks: list[slice]  # each task's own output columns; joint training keeps those of the split it merges
    classes: list[str]  # the name of each output
    labels: np.ndarray  # of every image in the data set, as output numbers
    held_out: dict[str, np.ndarray]  # "test", and "validation" if asked for


def make_scenario(images: Images, stream: Stream) -> Scenario:
    train, held_out = split_images(images, stream)
    if stream.gcil is None:
        order = class_order(stream.class_order, len(images.classes))
        blocks = class_blocks(stream.tasks, len(order))
        labels = np.argsort(order)[images.labels]
        parts = [train[(labels[train] >= block.start) & (labels[train] < block.stop)] for block in blocks]
        test_sets = blocks
    else:
        if stream.class_order is not None or not isinstance(stream.tasks, int):
            raise SettingError("GCIL draws its own classes: give tasks= as a number, and leave class_order unset.")
        parts = gcil.phases(train, images.labels, stream.tasks, stream.gcil)
        order, stops = gcil.first_appearance(parts, images.labels, len(images.classes))
        blocks = [slice(*ends) for ends in pairwise([0, *stops])]
        labels = np.argsort(order)[images.labels]
        test_sets = [slice(0, stop) for stop in stops]
    if stream.joint:
        tasks = [Task(1, slice(0, blocks[-1].stop), np.concatenate(parts), test_sets)]
    else:
        tasks = [Task(i + 1, blocks[i], part, test_sets[: i + 1]) for i, part in enumerate(parts)]
    return Scenario(tasks, blocks, [images.classes[label] for label in order], labels, held_out)


def by_class(indices: np.ndarray, labels: np.ndarray, classes: int) -> list[np.ndarray]:
    """`indices` grouped by label, each group in its given order."""
    ends = np.bincount(labels[indices], minlength=classes).cumsum()
    return np.split(indices[np.argsort(labels[indices], kind="stable")], ends[:-1])


def split_images(images: Images, stream: Stream) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Training indices and held-out ones. The split depends on `split_seed` alone, so all runs share it."""

    def hold_out(groups: list[np.ndarray], share: float, name: str) -> list[np.ndarray]:
        rng = generator(stream.split_seed, name)
        taken = []
        for group, label in zip(groups, images.classes, strict=True):
            if len(group) < 2:
                raise SettingError(
                    f"Class {label!r} has too few images to hold out a {name} image. Add some to data.path."
                )
            taken.append(rng.permutation(group)[: np.clip(round(share * len(group)), 1, len(group) - 1)])
        held_out[name] = np.sort(np.concatenate(taken))
        return [np.setdiff1d(group, held) for group, held in zip(groups, taken, strict=True)]

    held_out = {"test": np.arange(images.train_count, len(images.labels))}
    groups = by_class(np.arange(images.train_count), images.labels, len(images.classes))
    if not len(held_out["test"]):
        groups = hold_out(groups, stream.test_share, "test")
    for split, parts in (("training", groups), ("test", by_class(held_out["test"], images.labels, len(groups)))):
        if empty := [name for name, part in zip(images.classes, parts, strict=True) if not len(part)]:
            raise SettingError(f"Class {empty[0]!r} has no {split} images in data.path. Add some, or remove the class.")
    groups = [group[: stream.keep_per_class or max(1, round(stream.keep * len(group)))] for group in groups]
    if stream.validation:
        groups = hold_out(groups, stream.validation, "validation")
    return np.sort(np.concatenate(groups)), held_out


def class_order(setting: int | list[int] | None, classes: int) -> np.ndarray:
    if setting is None:
        return np.arange(classes)
    if isinstance(setting, int):
        return generator(setting, "class_order").permutation(classes)
    if sorted(setting) != list(range(classes)):
        raise SettingError(f"class_order={setting} must list each class from 0 to {classes - 1} once.")
    return np.array(setting)


def class_blocks(tasks: int | list[int], classes: int) -> list[slice]:
    if isinstance(tasks, int):
        if tasks > classes:
            raise SettingError(f"tasks={tasks} is more than the data's {classes} classes. Use at most tasks={classes}.")
        tasks = [len(part) for part in np.array_split(np.arange(classes), tasks)]
    if sum(tasks) != classes:
        raise SettingError(f"tasks={tasks} adds up to {sum(tasks)} classes. It must add up to the data's {classes}.")
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(tasks).tolist()])]
