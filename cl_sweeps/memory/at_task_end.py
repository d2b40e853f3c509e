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


class ClassQuotas(Memory):
    """Each class has a quota. When a task ends, earlier classes are cut to theirs, and the task's fill theirs."""

    def sharers(self, task: Task) -> tuple[int, int]:
        """The numbers of classes and of tasks that share the capacity when a task ends."""
        raise NotImplementedError

    def choose(self, candidates: np.ndarray, quota: int, rng: np.random.Generator, features: Features) -> np.ndarray:
        """`quota` of one class's images."""
        return rng.permutation(candidates)[:quota]

    def quota(self, label: int, task: Task, source: Task | None = None) -> int:
        """A class's slots when a task ends. In a domain stream, those for the domain of `source`, or of that task.

        There the remainder goes round the domains, to another class in each, so that a small memory has some of all.
        """
        classes, tasks = self.sharers(task)
        if self.scenario.domains is None:
            return equal_share(self.capacity, classes, label)
        position = (source or task).number - 1
        return equal_share(self.capacity, tasks * classes, (label - position) % classes * tasks + position)

    def offered_classes(self, task: Task) -> dict[int, np.ndarray]:
        """A task's images by class: those of its new classes, or of all in a domain stream or a continued run."""
        labels = self.labels[task.train]
        new_only = self.scenario.domains is None and not self.scenario.earlier
        classes = range(task.current.start, task.current.stop) if new_only else np.unique(labels).tolist()
        return {label: task.train[labels == label] for label in classes}

    def shrink(self, task: Task) -> None:
        """Cut each earlier class to its quota, keeping the items that were stored first."""
        filled, items = self.filled, self.items
        labels = self.labels[items]
        if self.scenario.domains is None:
            for label in range(task.past.stop):
                self.indices[filled[labels == label][self.quota(label, task) :]] = EMPTY
            return
        for earlier in self.scenario.tasks[: task.number - 1]:
            own = np.isin(items, earlier.train)
            for label in np.unique(labels[own]).tolist():
                self.indices[filled[own & (labels == label)][self.quota(label, task, earlier) :]] = EMPTY

    def end_task(self, task: Task, rng: np.random.Generator, features: Features) -> None:
        self.shrink(task)
        for label, candidates in self.offered_classes(task).items():
            # In a continued run, a known class's stored images compete with its new ones.
            stored = self.items[self.labels[self.items] == label] if self.scenario.earlier else candidates[:0]
            candidates = np.concatenate([stored, candidates])
            chosen = self.choose(candidates, min(self.quota(label, task), len(candidates)), rng, features)
            self.indices[np.isin(self.indices, np.setdiff1d(stored, chosen))] = EMPTY
            self.store(chosen[~np.isin(chosen, stored)])


class PerClass(ClassQuotas):
    """The ICF paper's: a fixed quota of random images for each class, capacity / all classes."""

    def sharers(self, task: Task) -> tuple[int, int]:
        return len(self.scenario.classes), len(self.scenario.tasks)

    def check(self, task: Task) -> list[str]:
        held = np.bincount(self.labels[self.items], minlength=len(self.scenario.classes))
        expected = np.zeros_like(held)
        for earlier in self.scenario.tasks[: task.number]:
            for label, candidates in self.offered_classes(earlier).items():
                taken = int(expected[label]) if self.scenario.domains is None else 0
                expected[label] += min(self.quota(label, task, earlier) - taken, len(candidates))
        if not np.array_equal(held, expected):
            raise TrainingError(f"the memory holds {held.tolist()} images per class instead of {expected.tolist()}")
        return ["memory_quota"] if self.slots else []


class PerTask(Memory):
    """GEM's: a fixed quota of random images for each task, capacity / all tasks."""

    def end_task(self, task: Task, rng: np.random.Generator, features: Features) -> None:
        tasks = self.scenario.tasks
        if self.scenario.earlier:  # there are more tasks than when the earlier ones filled their quotas
            for earlier in tasks[: task.number - 1]:
                slots = np.flatnonzero(np.isin(self.indices, earlier.train))
                self.indices[slots[equal_share(self.capacity, len(tasks), earlier.number - 1) :]] = EMPTY
        self.store(rng.permutation(task.train)[: equal_share(self.capacity, len(tasks), task.number - 1)])


class Shrinking(ClassQuotas):
    """X-DER's: the seen classes share the whole capacity equally, with random images."""

    def sharers(self, task: Task) -> tuple[int, int]:
        return task.seen.stop, task.number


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
