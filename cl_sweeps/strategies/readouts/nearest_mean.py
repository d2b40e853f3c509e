"""The nearest-class-mean readout (iCaRL, SCR), over the memory's un-augmented images.

A class's score is minus the squared distance between unit-length features and its mean. These are not calibrated
logits, so ECE, NLL and the Brier score are only nominal. A class with no stored image is never predicted, and with
`buffer=0` there is no such readout.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.backbones.network import Network
from cl_sweeps.strategies.shared.class_means import class_means
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.strategy import Readout, Strategy

ABSENT = -15.0  # real similarities, less one, lie in [-2, 0]


def memory_means(learner: Learner, network: Network) -> Tensor:
    items = learner.memory.items
    return class_means(learner.features(items, network), learner.labels[items], network.classes)


def mean_scores(features: Tensor, means: Tensor, scale: float) -> Tensor:
    """`scale` times the cosine with each class's mean, less one. With scale 2 that is minus the squared distance."""
    return scale * torch.where(means.any(dim=1), F.normalize(features) @ means.T - 1, ABSENT)


class NearestMean(Strategy):
    capturable = True
    means: Tensor

    def build(self, learner: Learner) -> None:
        self.has_memory = learner.memory.capacity > 0
        self.register_buffer("means", torch.zeros(learner.network.classes, learner.network.features))

    def prepare_readouts(self, learner: Learner) -> None:
        self.means.copy_(memory_means(learner, learner.network))

    def readouts(self) -> dict[str, Readout]:
        if not self.has_memory:
            return {}
        return {"nearest_mean": lambda step: mean_scores(step.forward().features, self.means, scale=2)}
