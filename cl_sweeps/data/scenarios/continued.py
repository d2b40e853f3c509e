"""New data as further tasks of a finished run. A class is known if the run has one of the same name."""

from dataclasses import dataclass, replace

import numpy as np

from cl_sweeps.data.images import Images
from cl_sweeps.data.scenarios.scenario import HeldOutSet, Scenario, Task, class_blocks, of_classes
from cl_sweeps.data.splits import class_order, split_images
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Stream


@dataclass(frozen=True)
class Earlier:
    """What the finished run has learned. Its memory's images are numbered after those of the new data."""

    classes: list[str]
    task_classes: list[int]  # the number of new classes in each of its tasks
    memory_labels: np.ndarray
    memory_slots: int


def continued_scenario(images: Images, stream: Stream, earlier: Earlier) -> Scenario:
    """The classes that the new data trains are dealt into `stream.tasks` tasks, whether they are known or new."""
    trained = np.unique(images.labels[: images.train_count])
    check_names(images.classes, set(trained.tolist()), earlier.classes)
    train, held_out = split_images(only_trained_classes(images, trained), stream)
    order = class_order(stream.class_order, len(images.classes))
    names = [images.classes[label] for label in order[np.isin(order, trained)]]
    known = set(earlier.classes)
    classes = [*earlier.classes, *(name for name in names if name not in known)]
    output = {name: number for number, name in enumerate(classes)}
    labels = np.concatenate([np.array([output[name] for name in images.classes])[images.labels], earlier.memory_labels])

    stored = np.arange(len(images.labels), len(labels))
    blocks = class_blocks(earlier.task_classes, len(known))
    tasks = [Task(number, block, of_classes(block, stored, labels), []) for number, block in enumerate(blocks, start=1)]
    test_sets: list[HeldOutSet] = []
    only_tested = [output[name] for name in set(images.classes) - set(names)]
    for part in class_blocks(stream.tasks, len(names)):
        own = [output[name] for name in names[part]]
        start = tasks[-1].seen.stop
        current = slice(start, start + sum(number >= start for number in own))
        tested = own if test_sets else own + only_tested
        held = {split: indices[np.isin(labels[indices], tested)] for split, indices in held_out.items()}
        test_sets = [*test_sets, HeldOutSet(current if min(tested) >= start else slice(0, current.stop), held)]
        tasks.append(Task(len(tasks) + 1, current, train[np.isin(labels[train], own)], test_sets))
    return Scenario(
        tasks,
        [task.current for task in tasks],
        classes,
        labels,
        held_out,
        disjoint=known.isdisjoint(names),
        earlier=len(blocks),
        earlier_slots=earlier.memory_slots,
    )


def check_names(names: list[str], trained: set[int], known: list[str]) -> None:
    spelling = {name.casefold().strip(): name for name in known if name not in names}
    for label, name in enumerate(names):
        if name in known:
            continue
        if other := spelling.get(name.casefold().strip()):
            raise SettingError(
                f"data.path has a class {name!r}, and the run of start_from has {other!r}. "
                "If they are one class, spell them alike; if they are two, give the new one a clearly different name."
            )
        if label not in trained:
            raise SettingError(
                f"Class {name!r} has no training images in data.path, and the run of start_from does not know it. "
                "Add some, or remove the class."
            )


def only_trained_classes(images: Images, trained: np.ndarray) -> Images:
    """For splitting, which needs every class to have training images. Given held-out images are used whole."""
    labels = np.where(np.isin(images.labels, trained), np.searchsorted(trained, images.labels), 0)
    return replace(images, labels=labels, classes=[images.classes[label] for label in trained])
