"""The memory's content at every step of an epoch, worked out before the epoch is trained."""

import numpy as np

from cl_sweeps.memory.base import EMPTY, Memory, last_writes


class Timeline:
    """Offers an epoch's images to the memory, and remembers what each step would have found there.

    The memory is then put back as it was, and `advance` makes its writes as the steps are trained.
    """

    def __init__(self, memory: Memory, offers: np.ndarray, rng: np.random.Generator) -> None:
        """`offers` is (steps, batch): the images offered after each step, EMPTY where a row is not offered."""
        self.steps = len(offers)
        self.memory = memory
        self.initial, offered_before = memory.indices.copy(), memory.offered
        slots = np.full(offers.shape, EMPTY)
        slots[offers != EMPTY] = memory.offer(offers[offers != EMPTY], rng)
        memory.indices[:], memory.offered = self.initial, offered_before

        # When each slot is first filled, counted in offers: -1 if it is already, and past the end if it never is.
        filled_at = np.where(self.initial == EMPTY, slots.size, -1)
        admitted = np.flatnonzero(slots != EMPTY)
        np.minimum.at(filled_at, slots.ravel()[admitted], admitted)
        self.slot_order = np.argsort(filled_at, kind="stable")
        self.sizes = np.searchsorted(filled_at[self.slot_order], np.arange(self.steps) * offers.shape[1])

        # For `advance`: the writes in order, and how many writes and offers precede each step.
        self.admitted_slots, self.admitted_images = slots.ravel()[admitted], offers.ravel()[admitted]
        self.writes_before = [0, *(slots != EMPTY).sum(axis=1).cumsum().tolist()]
        self.offers_before = [offered_before, *(offered_before + (offers != EMPTY).sum(axis=1).cumsum()).tolist()]
        self.writes_done = 0

        # One key per (slot, step), in ascending order. Of two writes to a slot in one step, the later wins.
        keys = np.where(slots == EMPTY, EMPTY, slots * self.steps + np.arange(self.steps)[:, None]).ravel()
        winners = last_writes(keys)
        self.keys = np.concatenate([[EMPTY], keys[winners]])
        self.written = np.concatenate([[EMPTY], offers.ravel()[winners]])
        self.write_slots = np.full(offers.shape, memory.slots)
        self.write_slots.ravel()[winners] = slots.ravel()[winners]

    def advance(self, steps: int) -> None:
        """Bring the memory to where it is after the epoch's first `steps` steps."""
        if self.writes_before[steps] > self.writes_done:
            due = slice(self.writes_done, self.writes_before[steps])
            self.memory.indices[self.admitted_slots[due]] = self.admitted_images[due]  # the last write to a slot stays
            self.writes_done = due.stop
        self.memory.offered = max(self.memory.offered, self.offers_before[steps])

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per step, `size` distinct slots (all of them if fewer are filled): slots, their images and the counts."""
        counts = np.minimum(self.sizes, size)
        picks = np.arange(counts.max())[:, None]
        highest = self.sizes - counts + picks  # (picks, steps)
        positions = rng.integers(highest + 1)
        for pick in range(1, len(picks)):  # Floyd's sampling, for all steps at once
            taken = (positions[:pick] == positions[pick]).any(axis=0)
            np.copyto(positions[pick], highest[pick], where=taken)
        slots = self.slot_order[np.ascontiguousarray(np.where(picks < counts, positions, 0).T)]
        latest = np.searchsorted(self.keys, slots * self.steps + np.arange(self.steps)[:, None]) - 1
        rewritten = self.keys[latest] // self.steps == slots
        return slots, np.where(rewritten, self.written[latest], self.initial[slots]), counts
