"""A data set dealt out into tasks. Classes are renumbered so that each task's new ones are adjacent outputs."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from cl_sweeps.data.images import Images
from cl_sweeps.data.scenarios import gcil, given_domains, made_domains
from cl_sweeps.data.splits import class_order, ordering, split_images
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Stream


@dataclass(frozen=True)
class HeldOutSet:
    """The images behind one column of the accuracy matrix. Sets may share classes, and images too."""

    classes: slice  # the outputs that compete when the task is given
    images: dict[str, np.ndarray]  # data set indices, by split


@dataclass(frozen=True)
class Task:
    """One stage of training. `past`, `current`, `seen` and `future` are slices of the network's outputs."""

    number: int  # from 1
    current: slice  # output columns of the classes that are new in this task; there may be none
    train: np.ndarray  # data set indices, of new classes or of earlier ones
    test_sets: list[HeldOutSet]  # those that are scored after this task

    @property
    def past(self) -> slice:
        return slice(0, self.current.start)

    @property
    def seen(self) -> slice:
        return slice(0, self.current.stop)

    @property
    def future(self) -> slice:
        return slice(self.current.stop, None)

    def held_out(self, split: str) -> np.ndarray:
        """The images that are scored after this task, each once, in ascending order."""
        return np.unique(np.concatenate([test_set.images[split] for test_set in self.test_sets]))


@dataclass(frozen=True)
class Scenario:
    tasks: list[Task]
    blocks: list[slice]  # each task's own output columns; joint training keeps those of the split it merges
    classes: list[str]  # the name of each output
    labels: np.ndarray  # of every image in the data set, as output numbers
    held_out: dict[str, np.ndarray]  # "test", and "validation" if asked for
    disjoint: bool = True  # whether each class is trained in one task only
    domains: list[str] | None = None  # in a domain stream, the name of each task's domain
    test_domains: list[str] | None = None  # and that of each held-out set
    earlier: int = 0  # the number of first tasks that another run has trained. They have only its memory's images
    earlier_slots: int = 0  # the slots that its memory had
    # Of domains that are made by moving pixels: (domains, pixels). Index d * N + i is then image i as row d shows it
    pixel_table: np.ndarray | None = None

    @property
    def paired(self) -> bool:
        """Whether each task has a held-out set of its own. If not, all the sets are scored after every task."""
        return self.domains == self.test_domains

    def joined(self) -> "Scenario":
        """One task with all the training images, scored on the same sets."""
        last = self.tasks[-1]
        task = Task(1, last.seen, np.concatenate([task.train for task in self.tasks]), last.test_sets)
        return replace(self, tasks=[task])

    def outline(self) -> list[list[int]]:
        """Each task's first new output, the end of its outputs, and its number of training images."""
        return [[task.current.start, task.current.stop, len(task.train)] for task in self.tasks]

    @classmethod
    def from_outline(cls, outline: list[list[int]], classes: list[str]) -> Self:
        """A scenario with sizes but no images, which is all that building a network and its strategies needs."""
        tasks = [
            Task(number, slice(start, stop), np.zeros(size, dtype=np.int64), [])
            for number, (start, stop, size) in enumerate(outline, start=1)
        ]
        return cls(tasks, [task.current for task in tasks], classes, np.zeros(1, dtype=np.int64), {})


def make_scenario(images: Images, stream: Stream) -> Scenario:
    if stream.domains is not None:
        scenario = moved_pixels(images, *split_images(images, stream), stream)
    elif stream.scenario == "domains":
        scenario = domain_incremental(*given_domains.split_domains(images, stream), images.classes, images.labels)
    elif stream.gcil is not None:
        scenario = recurring_classes(images, *split_images(images, stream), stream)
    else:
        scenario = class_incremental(images, *split_images(images, stream), stream)
    return scenario.joined() if stream.joint else scenario


def class_incremental(images: Images, train: np.ndarray, held_out: dict[str, np.ndarray], stream: Stream) -> Scenario:
    """Each task has classes of its own, and is tested on those."""
    order = class_order(stream.class_order, len(images.classes))
    blocks = class_blocks(stream.tasks, len(order))
    labels = np.argsort(order)[images.labels]
    test_sets = [held_out_set(block, held_out, labels) for block in blocks]
    tasks = [
        Task(number, block, of_classes(block, train, labels), test_sets[:number])
        for number, block in enumerate(blocks, start=1)
    ]
    return Scenario(tasks, blocks, [images.classes[label] for label in order], labels, held_out)


def recurring_classes(images: Images, train: np.ndarray, held_out: dict[str, np.ndarray], stream: Stream) -> Scenario:
    """GCIL: each phase draws its own classes, and is tested on all that have been met."""
    if stream.gcil is None or stream.class_order is not None or not isinstance(stream.tasks, int):
        raise SettingError("GCIL draws its own classes: give tasks= as a number, and leave class_order unset.")
    phases = gcil.phases(train, images.labels, stream.tasks, stream.gcil)
    order, stops = gcil.first_appearance(phases, images.labels, len(images.classes))
    blocks = [slice(*ends) for ends in pairwise([0, *stops])]
    labels = np.argsort(order)[images.labels]
    test_sets = [held_out_set(slice(0, stop), held_out, labels) for stop in stops]
    tasks = [Task(i + 1, blocks[i], phase, test_sets[: i + 1]) for i, phase in enumerate(phases)]
    return Scenario(tasks, blocks, [images.classes[label] for label in order], labels, held_out, disjoint=False)


def moved_pixels(images: Images, train: np.ndarray, held_out: dict[str, np.ndarray], stream: Stream) -> Scenario:
    """Each task has all the images, permuted or rotated in its own way."""
    assert stream.domains is not None and isinstance(stream.tasks, int)
    names, table = made_domains.draw(stream.domains, stream.tasks, *images.pixels.shape[1:3])
    starts = {names[row]: row * len(images.labels) for row in ordering("domain", stream.domain_order, len(names))}
    scenario = domain_incremental(
        {name: start + train for name, start in starts.items()},
        {name: {split: start + indices for split, indices in held_out.items()} for name, start in starts.items()},
        images.classes,
        np.tile(images.labels, len(names)),
    )
    return replace(scenario, pixel_table=table)


def domain_incremental(
    train: dict[str, np.ndarray], tested: dict[str, dict[str, np.ndarray]], classes: list[str], labels: np.ndarray
) -> Scenario:
    """A task for each domain of `train`, and a held-out set for each of `tested`. The first task brings all classes."""
    everything, nothing = slice(0, len(classes)), slice(len(classes), len(classes))
    test_sets = [HeldOutSet(everything, splits) for splits in tested.values()]
    paired = list(train) == list(tested)
    tasks = [
        Task(number, everything if number == 1 else nothing, indices, test_sets[:number] if paired else test_sets)
        for number, indices in enumerate(train.values(), start=1)
    ]
    held_out = {split: tasks[-1].held_out(split) for split in test_sets[0].images}
    blocks = [task.current for task in tasks]
    return Scenario(
        tasks, blocks, classes, labels, held_out, disjoint=False, domains=list(train), test_domains=list(tested)
    )


def of_classes(classes: slice, indices: np.ndarray, labels: np.ndarray) -> np.ndarray:
    found = labels[indices]
    return indices[(found >= classes.start) & (found < classes.stop)]


def held_out_set(classes: slice, held_out: dict[str, np.ndarray], labels: np.ndarray) -> HeldOutSet:
    return HeldOutSet(classes, {split: of_classes(classes, indices, labels) for split, indices in held_out.items()})


def class_blocks(tasks: int | list[int], classes: int) -> list[slice]:
    if isinstance(tasks, int):
        if tasks > classes:
            raise SettingError(f"tasks={tasks} is more than the data's {classes} classes. Use at most tasks={classes}.")
        tasks = [len(part) for part in np.array_split(np.arange(classes), tasks)]
    if sum(tasks) != classes:
        raise SettingError(f"tasks={tasks} adds up to {sum(tasks)} classes. It must add up to the data's {classes}.")
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(tasks).tolist()])]
