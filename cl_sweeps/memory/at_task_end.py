"""Policies that choose their items once, when a task ends."""

import numpy as np

from cl_sweeps.data.scenarios.scenario import Task
from cl_sweeps.errors import TrainingError
from cl_sweeps.memory.base import EMPTY, Features, Memory


def equal_share(total: int, parts: int, position: int) -> int:
    """The first parts take the remainder, so that a capacity below `parts` is still used."""
    return total // parts + (position < total % parts)


class TaskEndMemory(Memory):
    def choose(self, candidates: np.ndarray, quota: int, rng: np.random.Generator, features: Features) -> np.ndarray:
        """`quota` of one class's images."""
        return rng.permutation(candidates)[:quota]

    def new_classes(self, task: Task) -> dict[int, np.ndarray]:
        labels = self.labels[task.train]
        return {label: task.train[labels == label] for label in range(task.current.start, task.current.stop)}

    def shrink(self, task: Task) -> None:
        """Cut each earlier class to its share of the seen classes, keeping the items that were stored first."""
        filled, labels = self.filled, self.labels[self.items]
        for label in range(task.past.stop):
            self.indices[filled[labels == label][equal_share(self.capacity, task.seen.stop, label) :]] = EMPTY


class PerClass(TaskEndMemory):
    """The ICF paper's: a fixed quota of random images for each class, capacity / all classes."""

    def quota(self, label: int) -> int:
        return equal_share(self.capacity, len(self.scenario.classes), label)

    def end_task(self, task: Task, rng: np.random.Generator, features: Features) -> None:
        for label, candidates in self.new_classes(task).items():
            self.store(self.choose(candidates, min(self.quota(label), len(candidates)), rng, features))

    def check(self, task: Task) -> list[str]:
        held = np.bincount(self.labels[self.items], minlength=len(self.scenario.classes))
        expected = np.zeros_like(held)
        for earlier in self.scenario.tasks[: task.number]:
            for label, candidates in self.new_classes(earlier).items():
                expected[label] = min(self.quota(label), len(candidates))
        if not np.array_equal(held, expected):
            raise TrainingError(f"the memory holds {held.tolist()} images per class instead of {expected.tolist()}")
        return ["memory_quota"] if self.slots else []


class PerTask(TaskEndMemory):
    """GEM's: a fixed quota of random images for each task, capacity / all tasks."""

    def end_task(self, task: Task, rng: np.random.Generator, features: Features) -> None:
        self.store(rng.permutation(task.train)[: equal_share(self.capacity, len(self.scenario.tasks), task.number - 1)])


class Shrinking(TaskEndMemory):
    """X-DER's: the seen classes share the whole capacity equally, with random images."""

    def end_task(self, task: Task, rng: np.random.Generator, features: Features) -> None:
        self.shrink(task)
        for label, candidates in self.new_classes(task).items():
            quota = min(equal_share(self.capacity, task.seen.stop, label), len(candidates))
            self.store(self.choose(candidates, quota, rng, features))


def herd(features: np.ndarray, count: int) -> list[int]:
    """Rows, each of which brings the mean of the picks' unit-length features closest to that of all the rows."""
    points = features.astype(np.float64)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-12)
    points -= points.mean(axis=0)
    cost = (points**2).sum(axis=1)  # of each next pick: ‖point + sum of the picks‖², less a constant
    picks = []
    for _ in range(count):
        picks.append(pick := int(cost.argmin()))
        cost += 2 * (points @ points[pick])
        cost[pick] = np.inf
    return picks


class Herding(Shrinking):
    """iCaRL's: the seen classes share the whole capacity equally, with herded images."""

    def choose(self, candidates: np.ndarray, quota: int, rng: np.random.Generator, features: Features) -> np.ndarray:
        return candidates[herd(features(candidates), quota)]


class HerdingPerClass(PerClass):
    """LUCIR's and PODNet's: a fixed quota of herded images for each class, capacity / all classes."""

    def choose(self, candidates: np.ndarray, quota: int, rng: np.random.Generator, features: Features) -> np.ndarray:
        return candidates[herd(features(candidates), quota)]
