"""A data set split into tasks. Classes are renumbered so that each task's new ones are adjacent outputs."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cl_sweeps.data.images import Images
from cl_sweeps.data.scenarios import gcil
from cl_sweeps.data.splits import class_order, split_images
from cl_sweeps.errors import SettingError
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


def class_blocks(tasks: int | list[int], classes: int) -> list[slice]:
    if isinstance(tasks, int):
        if tasks > classes:
            raise SettingError(f"tasks={tasks} is more than the data's {classes} classes. Use at most tasks={classes}.")
        tasks = [len(part) for part in np.array_split(np.arange(classes), tasks)]
    if sum(tasks) != classes:
        raise SettingError(f"tasks={tasks} adds up to {sum(tasks)} classes. It must add up to the data's {classes}.")
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(tasks).tolist()])]
