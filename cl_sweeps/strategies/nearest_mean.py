"""The nearest-class-mean readout (iCaRL, SCR), over the memory's un-augmented images.

A class's score is minus the squared distance between unit-length features and its mean. These are not calibrated
logits, so ECE, NLL and the Brier score are only nominal. A class with no stored image is never predicted.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.strategies.class_means import class_means
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Readout, Strategy

ABSENT = -30.0  # real scores lie in [-4, 0]


class NearestMean(Strategy):
    capturable = True
    means: Tensor

    def build(self, learner: Learner) -> None:
        self.register_buffer("means", torch.zeros(learner.network.classes, learner.network.features))

    def prepare_readouts(self, learner: Learner) -> None:
        items = learner.memory.items
        self.means.copy_(class_means(learner.features(items), learner.labels[items], len(self.means)))

    def readouts(self) -> dict[str, Readout]:
        return {"nearest_mean": self.scores}

    def scores(self, step: Step) -> Tensor:
        closeness = 2 * F.normalize(step.forward().features) @ self.means.T - 2
        return torch.where(self.means.any(dim=1), closeness, ABSENT)
