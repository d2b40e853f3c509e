"""Values that a strategy keeps for each memory slot, such as DER's logits, and how to get logits at a task's end."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from cl_sweeps.backbones.network import repeated_statistics
from cl_sweeps.memory.base import Memory
from cl_sweeps.training.learner import Learner


class SlotTable(nn.Module):
    """A row for each slot. Rows written to the spare slot, `memory.slots`, are dropped; no other slot may repeat."""

    rows: Tensor

    def __init__(self, memory: Memory, *shape: int) -> None:
        super().__init__()
        self.spare = memory.slots
        self.register_buffer("rows", torch.zeros(memory.slots + 1, *shape))

    def __getitem__(self, slots: Tensor) -> Tensor:
        return self.rows.index_select(0, slots)

    def __setitem__(self, slots: Tensor, values: Tensor) -> None:
        self.rows.index_copy_(0, slots, values)
        self.rows[-1].zero_()  # on CUDA, any of several writes to it may have won


def new_slots(learner: Learner) -> np.ndarray:
    """The slots that hold images of the current task."""
    return learner.memory.filled[np.isin(learner.memory.items, learner.task.train)]


@torch.no_grad()
def training_logits(learner: Learner, slots: np.ndarray) -> tuple[Tensor, Tensor]:
    """The slots, shuffled, and their logits as a step sees them: augmented, and normalised by batch statistics."""
    network, rng = learner.network, learner.random("training_logits", len(slots))
    slots = rng.permutation(slots)
    parts = [learner.lr.new_zeros(0, network.classes)]
    if len(slots):
        # Batches of even size, since a last one of a few images would have poor statistics.
        size = math.ceil(len(slots) / math.ceil(len(slots) / learner.settings.batch_size))
        with network.in_mode(training=True), repeated_statistics(network, 0):
            steps = learner.steps_over(learner.memory.indices[slots], batch_size=size, augment=rng)
            parts += [step.forward().logits for step in steps]
    return torch.from_numpy(slots).to(learner.device), torch.cat(parts)
