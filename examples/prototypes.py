"""A memory policy of your own: each class keeps the images whose features lie nearest its mean, or farthest."""

from collections.abc import Callable

import numpy as np

from cl_sweeps import Memory, Task


class Prototypes(Memory):
    def __init__(self, farthest: bool = False) -> None:
        self.farthest = farthest

    def end_task(self, task: Task, rng: np.random.Generator, features: Callable[[np.ndarray], np.ndarray]) -> None:
        candidates = np.concatenate([self.items, task.train])
        classes = np.unique(self.labels[candidates])
        chosen = []
        for label in classes:
            members = candidates[self.labels[candidates] == label]
            points = features(members)
            distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
            order = np.argsort(-distances if self.farthest else distances)
            chosen.append(members[order[: self.capacity // len(classes)]])
        self.keep(np.concatenate(chosen))
