"""Policies that choose their items once, when a task ends.

In a domain stream every task brings new images of each class. There a class has a share in each domain.
"""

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
        """The images of each class that is new in the task, or in its domain."""
        labels = self.labels[task.train]
        if self.scenario.domains is not None:
            return {label: task.train[labels == label] for label in np.unique(labels).tolist()}
        return {label: task.train[labels == label] for label in range(task.current.start, task.current.stop)}

    def domain_share(self, label: int, task: Task, tasks: int) -> int:
        """A class's slots in a task's domain, when so many tasks share the capacity.

        The remainder goes round the domains, to another class in each, so that a small memory still has some of all.
        """
        classes, position = len(self.scenario.classes), task.number - 1
        return equal_share(self.capacity, tasks * classes, (label - position) % classes * tasks + position)

    def shrink(self, task: Task) -> None:
        """Cut each earlier class to its share of the seen classes, keeping the items that were stored first."""
        filled, items = self.filled, self.items
        labels = self.labels[items]
        if self.scenario.domains is None:
            for label in range(task.past.stop):
                self.indices[filled[labels == label][equal_share(self.capacity, task.seen.stop, label) :]] = EMPTY
            return
        for earlier in self.scenario.tasks[: task.number - 1]:
            own = np.isin(items, earlier.train)
            for label in np.unique(labels[own]).tolist():
                self.indices[filled[own & (labels == label)][self.domain_share(label, earlier, task.number) :]] = EMPTY


class PerClass(TaskEndMemory):
    """The ICF paper's: a fixed quota of random images for each class, capacity / all classes."""

    def quota(self, label: int, task: Task) -> int:
        if self.scenario.domains is not None:
            return self.domain_share(label, task, len(self.scenario.tasks))
        return equal_share(self.capacity, len(self.scenario.classes), label)

    def end_task(self, task: Task, rng: np.random.Generator, features: Features) -> None:
        for label, candidates in self.new_classes(task).items():
            self.store(self.choose(candidates, min(self.quota(label, task), len(candidates)), rng, features))

    def check(self, task: Task) -> list[str]:
        held = np.bincount(self.labels[self.items], minlength=len(self.scenario.classes))
        expected = np.zeros_like(held)
        for earlier in self.scenario.tasks[: task.number]:
            for label, candidates in self.new_classes(earlier).items():
                expected[label] += min(self.quota(label, earlier), len(candidates))
        if not np.array_equal(held, expected):
            raise TrainingError(f"the memory holds {held.tolist()} images per class instead of {expected.tolist()}")
        return ["memory_quota"] if self.slots else []


class PerTask(TaskEndMemory):
    """GEM's: a fixed quota of random images for each task, capacity / all tasks."""

    def end_task(self, task: Task, rng: np.random.Generator, features: Features) -> None:
        self.store(rng.permutation(task.train)[: equal_share(self.capacity, len(self.scenario.tasks), task.number - 1)])


class Shrinking(TaskEndMemory):
    """X-DER's: the seen classes share the whole capacity equally, with random images."""

    def quota(self, label: int, task: Task) -> int:
        if self.scenario.domains is not None:
            return self.domain_share(label, task, task.number)
        return equal_share(self.capacity, task.seen.stop, label)

    def end_task(self, task: Task, rng: np.random.Generator, features: Features) -> None:
        self.shrink(task)
        for label, candidates in self.new_classes(task).items():
            self.store(self.choose(candidates, min(self.quota(label, task), len(candidates)), rng, features))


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
