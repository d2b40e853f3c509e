"""The nearest-class-mean readout (iCaRL, SCR), over the memory's un-augmented images.

A class's score is minus the squared distance between unit-length features and its mean. These are not calibrated
logits, so ECE, NLL and the Brier score are only nominal. There is no such readout unless the buffer has room for an
image of each class.

Departure: a class that the memory happens to lack can still be predicted. While its own task lasts, its mean is that of
the task's images, except under `eval_steps`, which shows a readout only the memory. Later it keeps the mean that it had
at the end of the previous task.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.backbones.network import Network
from cl_sweeps.strategies.shared.class_means import class_means, memory_means
from cl_sweeps.training.evaluation import Readout
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs, has_room_for_every_class
from cl_sweeps.training.strategy import Strategy

UNSEEN = -15.0  # real similarities, less one, lie in [-2, 0]


class ClassMeanReadout(Strategy):
    """What the strategies that predict by class means share."""

    capturable = True
    means: Tensor
    kept_means: Tensor  # as the last task ended; evaluations inside a task leave them alone

    def build(self, learner: Learner) -> None:
        # A finished run with a smaller buffer keeps the readout that it was scored by.
        self.has_means = has_room_for_every_class(learner) or learner.settings.readout in self.needs.class_mean_readouts
        for name in ("means", "kept_means"):
            self.register_buffer(name, torch.zeros(learner.network.classes, learner.network.features))

    def update_means(self, learner: Learner, network: Network) -> None:
        if not self.has_means:
            return
        labels, task = learner.scenario.labels, learner.task
        self.means.copy_(memory_means(learner, network))
        if len(lacking := np.setdiff1d(np.arange(task.seen.stop), labels[learner.memory.items])):
            self.means[lacking] = self.kept_means[lacking]
            at_hand = learner.at_hand[np.isin(labels[learner.at_hand], lacking)]
            fresh = class_means(learner.features(at_hand, network), learner.labels[at_hand], network.classes)
            self.means.copy_(torch.where(fresh.any(dim=1, keepdim=True), fresh, self.means))
        if learner.task_ended:
            self.kept_means.copy_(self.means)

    def mean_scores(self, features: Tensor, scale: float) -> Tensor:
        """`scale` times the cosine with each class's mean, less one. At scale 2 that is minus the squared distance."""
        return scale * torch.where(self.means.any(dim=1), F.normalize(features) @ self.means.T - 1, UNSEEN)


class NearestMean(ClassMeanReadout):
    needs = Needs(class_mean_readouts=("nearest_mean",))

    def prepare_readouts(self, learner: Learner) -> None:
        self.update_means(learner, learner.network)

    def readouts(self) -> dict[str, Readout]:
        if not self.has_means:
            return {}
        return {"nearest_mean": lambda step: self.mean_scores(step.forward().features, scale=2)}
