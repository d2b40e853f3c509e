"""What every memory policy shares."""

from collections.abc import Callable

import numpy as np

from cl_sweeps.data.scenarios.scenario import Scenario, Task

EMPTY = -1

Features = Callable[[np.ndarray], np.ndarray]


class Memory:
    """Slots holding data set indices. An item never changes slot, so strategies can keep tables keyed by slot.

    This base class admits nothing. A policy overrides `admit`, to fill it during training, or `end_task`.
    """

    streaming = False

    def __init__(self, capacity: int, scenario: Scenario, epochs: int) -> None:
        self.capacity = capacity
        self.scenario = scenario
        self.labels = scenario.labels
        most_offers = sum(len(task.train) for task in scenario.tasks) * (epochs if self.streaming else 1)
        self.indices = np.full(min(capacity, most_offers), EMPTY, dtype=np.int64)
        self.offered = 0
        self.follows_training = True  # False if a strategy makes the offers itself

    def __len__(self) -> int:
        return int((self.indices != EMPTY).sum())

    @property
    def slots(self) -> int:
        """The number of slots. It is also the spare slot, to which refused items are written in a plan."""
        return len(self.indices)

    @property
    def filled(self) -> np.ndarray:
        return np.flatnonzero(self.indices != EMPTY)

    @property
    def items(self) -> np.ndarray:
        return self.indices[self.filled]

    def offer(self, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Offer images one after another. Returns the slot that each was written to, or EMPTY."""
        slots = self.admit(indices, rng) if self.streaming and self.slots else np.full(len(indices), EMPTY)
        last = last_writes(slots)
        self.indices[slots[last]] = indices[last]
        self.offered += len(indices)
        return slots

    def admit(self, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Choose the slots for `offer`. Empty slots must be taken in ascending order."""
        raise NotImplementedError

    def end_task(self, task: Task, rng: np.random.Generator, features: Features) -> None:
        """`features` gives the network's evaluation-mode features of un-augmented images."""

    def check(self, task: Task) -> list[str]:
        """Verify the policy's invariants after `end_task`, and name them."""
        return []


def last_writes(keys: np.ndarray) -> np.ndarray:
    """Positions of the last occurrence of each non-negative key."""
    values, from_end = np.unique(keys[::-1], return_index=True)
    return (len(keys) - 1 - from_end)[values >= 0]
