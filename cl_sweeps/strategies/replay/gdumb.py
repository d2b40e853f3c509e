"""GDumb (Prabhu, Torr and Dokania, ECCV 2020): the stream only fills the memory, and a fresh network learns from that.

Each image of a task is offered once. `memory_epochs` counts passes over the memory, and arrives as `settings.epochs`.
The first runs at a tenth of `lr`. Then the rate follows half a cosine from `lr` towards `floor`·`lr`, once per pass,
restarting after 1, 2, 4, ... passes. So a run ends with a whole period when `memory_epochs` is a power of 2.
`optimizer.schedule=cosine` takes the place of all that.

Departures from Mammoth: the memory is the paper's greedy balanced one, not the reservoir, and a network is trained
after every task, not only the last, so that each row of the accuracy matrix means something.
"""

import math

import numpy as np

from cl_sweeps.settings import Probability
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.strategy import Strategy


def warm_restarts(epoch: int, floor: float) -> float:
    """The share of `lr` in an epoch, counted from 0."""
    if epoch == 0:
        return 0.1
    period = 2 ** (epoch.bit_length() - 1)
    return floor + (1 - floor) * (1 + math.cos(math.pi * (epoch - period) / period)) / 2


class GDumb(Strategy):
    capturable = True
    needs = Needs(
        memory="it trains on the memory alone",
        streaming_memory="it must fill the memory before it trains",
        fresh_optimizer="each task trains a fresh network",
    )

    def __init__(self, floor: Probability) -> None:
        super().__init__()
        self.floor = floor

    def build(self, learner: Learner) -> None:
        learner.memory.follows_training = False

    def begin_task(self, learner: Learner) -> None:
        rng = learner.random("offer")
        learner.memory.offer(rng.permutation(learner.task.train), rng)
        learner.network.load_state_dict(learner.new_network("fresh").state_dict())

    def train_indices(self, learner: Learner, indices: np.ndarray) -> np.ndarray:
        return learner.memory.items

    def plan(self, plan: Plan) -> None:
        if plan.settings.optimizer.schedule == "constant":
            plan.rates *= warm_restarts(plan.epoch, self.floor)
