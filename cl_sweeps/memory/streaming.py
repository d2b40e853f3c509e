"""Policies that are offered every training image, in every epoch, after its step."""

from collections import defaultdict

import numpy as np

from cl_sweeps.memory.base import EMPTY, Memory


class Reservoir(Memory):
    """Vitter's reservoir sampling. The count of offers is never reset."""

    def admit(self, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        offered = self.offered + np.arange(len(indices))
        slots = np.where(offered < self.slots, offered, rng.integers(offered + 1))
        return np.where(slots < self.slots, slots, EMPTY)


class Balanced(Reservoir):
    """The class-balanced reservoir of BFP and IDER: admission as above, but the victim is from a largest class."""

    def admit(self, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        slots = super().admit(indices, rng)
        admitted = np.flatnonzero(slots != EMPTY)
        table = ClassSlots(self, self.labels)
        coins = rng.random(len(admitted)).tolist()
        slots[admitted] = [
            table.insert(*pair) for pair in zip(self.labels[indices[admitted]].tolist(), coins, strict=True)
        ]
        return slots


class Greedy(Memory):
    """GDumb's greedy balancing: admit an item while its class is below an equal share.

    In a domain stream each domain's classes count as classes of their own, or the first domain would keep every slot.
    """

    def groups(self) -> np.ndarray:
        """The class that each image of the data set counts as."""
        if self.scenario.domains is None:
            return self.labels
        groups = self.labels.copy()
        for task in self.scenario.tasks:
            groups[task.train] += (task.number - 1) * len(self.scenario.classes)
        return groups

    def admit(self, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        groups = self.groups()
        table = ClassSlots(self, groups)
        slots = np.full(len(indices), EMPTY)
        for row, (label, coin) in enumerate(zip(groups[indices].tolist(), rng.random(len(indices)), strict=True)):
            held = len(table.by_class.get(label, ()))
            if not held or held < self.capacity // len(table.by_class):
                slots[row] = table.insert(label, coin)
        return slots


class ClassSlots:
    """A memory's slots by class, kept current through a run of insertions."""

    def __init__(self, memory: Memory, labels: np.ndarray) -> None:
        self.free = np.flatnonzero(memory.indices == EMPTY)[::-1].tolist()
        self.by_class: defaultdict[int, list[int]] = defaultdict(list)
        for slot, label in zip(memory.filled.tolist(), labels[memory.items].tolist(), strict=True):
            self.by_class[label].append(slot)

    def insert(self, label: int, coin: float) -> int:
        slot = self.free.pop() if self.free else self.evict(coin)
        self.by_class[label].append(slot)
        return slot

    def evict(self, coin: float) -> int:
        """Free one slot, uniformly among those of the largest classes."""
        largest = max(map(len, self.by_class.values()))
        tied = [label for label, slots in self.by_class.items() if len(slots) == largest]
        group, position = divmod(int(coin * len(tied) * largest), largest)
        slots = self.by_class[tied[group]]
        slots[position], slots[-1] = slots[-1], slots[position]
        if largest == 1:
            del self.by_class[tied[group]]
        return slots.pop()
