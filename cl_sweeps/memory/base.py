"""What every memory policy shares."""

from collections.abc import Callable

import numpy as np

from cl_sweeps.data.scenarios.scenario import Scenario, Task
from cl_sweeps.errors import TrainingError

EMPTY = -1

Features = Callable[[np.ndarray], np.ndarray]


class Memory:
    """Slots holding data set indices. An item never changes slot, so strategies can keep tables keyed by slot.

    This base class admits nothing. A policy overrides `admit`, to fill it during training, or `end_task`. The keywords
    of its constructor come from `memory_options`.
    """

    streaming = False  # whether the policy has an `admit`

    def __init_subclass__(cls) -> None:
        cls.streaming = cls.admit is not Memory.admit

    def build(self, capacity: int, scenario: Scenario, epochs: int) -> None:
        """Allocate the slots. A policy with state of its own extends it."""
        self.capacity = capacity
        self.scenario = scenario
        self.labels = scenario.labels
        most_offers = sum(len(task.train) for task in scenario.tasks) * (epochs if self.streaming else 1)
        self.indices = np.full(min(capacity, scenario.earlier_slots + most_offers), EMPTY, dtype=np.int64)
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
        """The data set indices of the stored images."""
        return self.indices[self.filled]

    # What a policy overrides

    def admit(self, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each of a run of offered images in turn, the slot to write it to, or -1 to refuse it."""
        raise NotImplementedError

    def end_task(self, task: Task, rng: np.random.Generator, features: Features) -> None:
        """`features` gives the network's evaluation-mode features of un-augmented images."""

    def check(self, task: Task) -> list[str]:
        """Verify the policy's invariants after `end_task`, and name them."""
        return []

    # What a policy uses in `end_task`

    def store(self, indices: np.ndarray) -> None:
        """Put images into the first empty slots."""
        empty = np.flatnonzero(self.indices == EMPTY)
        if len(indices) > len(empty):
            raise self.fault(f"stores {len(self) + len(indices)} images, and buffer={self.capacity}")
        self.indices[empty[: len(indices)]] = indices

    def keep(self, indices: np.ndarray) -> None:
        """Hold these images and no others. Those that are stored already stay in their slots."""
        indices = np.asarray(indices, dtype=np.int64)
        self.indices[~np.isin(self.indices, indices)] = EMPTY
        self.store(np.setdiff1d(indices, self.indices))

    # What training calls

    def offer(self, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Offer images one after another. Returns the slot that each was written to, or EMPTY."""
        slots = np.full(len(indices), EMPTY)
        if self.streaming and self.slots and len(indices):
            before = self.indices.copy()
            slots = np.asarray(self.admit(indices, rng))
            if (
                slots.shape != indices.shape
                or slots.dtype.kind != "i"
                or slots.min() < EMPTY
                or slots.max() >= self.slots
            ):
                raise self.fault(f"must return from admit one slot for each image, from -1 to {self.slots - 1}")
            self.indices[:] = before  # a policy may have kept them current for itself
        last = last_writes(slots)
        self.indices[slots[last]] = indices[last]
        self.offered += len(indices)
        return slots

    def finish_task(self, task: Task, rng: np.random.Generator, features: Features) -> None:
        """Call `end_task`, and hold it to what strategies rely on."""
        before = self.indices.copy()
        if self.end_task(task, rng, features) is not None:  # type: ignore[func-returns-value]
            raise self.fault("returns something from end_task. Pass its choice to self.keep() instead")
        if not isinstance(self.indices, np.ndarray) or self.indices.shape != before.shape:
            raise self.fault("changes the number of slots. Use self.keep()")
        added = self.indices[(self.indices != before) & (self.indices != EMPTY)]
        if np.isin(added, before).any():
            raise self.fault("moves a stored image to another slot, or stores it twice. Use self.keep()")
        if not np.isin(added, task.train).all():
            raise self.fault("stores images that are in neither the task nor the memory")
        if self.streaming and len(added):
            raise self.fault("has an admit, so in end_task it may only drop images")

    def fault(self, what: str) -> TrainingError:
        return TrainingError(f"the memory policy {type(self).__name__} {what}")


def last_writes(keys: np.ndarray) -> np.ndarray:
    """Positions of the last occurrence of each non-negative key."""
    values, from_end = np.unique(keys[::-1], return_index=True)
    return (len(keys) - 1 - from_end)[values >= 0]
