"""The memory's content at every step of an epoch, worked out before the epoch is trained."""

import numpy as np

from cl_sweeps.memory.base import EMPTY, Memory, last_writes


class Timeline:
    """Offers an epoch's images to the memory, and remembers what each step would have found there."""

    def __init__(self, memory: Memory, offers: np.ndarray, rng: np.random.Generator) -> None:
        """`offers` is (steps, batch): the images offered after each step, EMPTY where a row is not offered."""
        self.steps = len(offers)
        self.initial = memory.indices.copy()
        self.slot_order = np.argsort(self.initial == EMPTY, kind="stable")  # filled slots, then as they will fill
        initial_size = len(memory)
        slots = np.full(offers.shape, EMPTY)
        slots[offers != EMPTY] = memory.offer(offers[offers != EMPTY], rng)
        self.sizes = np.maximum.accumulate(np.concatenate([[initial_size], slots.max(axis=1)[:-1] + 1]))

        # One key per (slot, step), in ascending order. Of two writes to a slot in one step, the later wins.
        keys = np.where(slots == EMPTY, EMPTY, slots * self.steps + np.arange(self.steps)[:, None]).ravel()
        winners = last_writes(keys)
        self.keys = np.concatenate([[EMPTY], keys[winners]])
        self.written = np.concatenate([[EMPTY], offers.ravel()[winners]])
        self.write_slots = np.full(offers.shape, memory.slots)
        self.write_slots.ravel()[winners] = slots.ravel()[winners]

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per step, `size` distinct slots (all of them if fewer are filled): slots, their images and the counts."""
        counts = np.minimum(self.sizes, size)
        positions = np.zeros((self.steps, counts.max()), dtype=np.int64)
        for column in range(positions.shape[1]):  # Floyd's sampling, for all steps at once
            highest = self.sizes - counts + column
            candidates = rng.integers(highest + 1)
            taken = (positions[:, :column] == candidates[:, None]).any(axis=1)
            positions[:, column] = np.where(column < counts, np.where(taken, highest, candidates), 0)
        slots = self.slot_order[positions]
        latest = np.searchsorted(self.keys, slots * self.steps + np.arange(self.steps)[:, None]) - 1
        rewritten = self.keys[latest] // self.steps == slots
        return slots, np.where(rewritten, self.written[latest], self.initial[slots]), counts
