"""Predict with an exponential moving average of the network, which never affects training.

The average covers parameters and BatchNorm statistics. It reaches back about `horizon` of a task's steps, so it scales
with the epochs, and like Adam's moments it starts at zero and is corrected for that. It has two readouts: `average`,
its own head, and `average_mean`, the nearest class mean over the memory, with cosines multiplied by `scale`.
"""

import torch
from torch import Tensor

from cl_sweeps.backbones.network import Network
from cl_sweeps.settings import NonNegative, Positive
from cl_sweeps.strategies.readouts.nearest_mean import ClassMeanReadout
from cl_sweeps.training.evaluation import Readout
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.step import Output, Step


def floats(network: Network) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


class WeightAverage(ClassMeanReadout):
    needs = Needs(class_mean_readouts=("average_mean",))
    transient = ("rate", "pairs")
    derived: tuple[str, ...] = ("average",)
    mass: Tensor  # the summed weight of the steps in `total`

    def __init__(self, horizon: NonNegative, scale: Positive) -> None:
        super().__init__()
        self.horizon = horizon
        self.scale = scale

    def build(self, learner: Learner) -> None:
        super().build(learner)
        self.total = learner.network.frozen_copy(batch_statistics=False)
        self.average = learner.network.frozen_copy(batch_statistics=False)
        torch._foreach_zero_(floats(self.total))
        self.register_buffer("mass", torch.zeros(()))

    def begin_epoch(self, learner: Learner) -> None:
        self.rate = 1 / max(1, self.horizon * learner.steps_per_epoch * learner.settings.epochs)
        self.pairs = floats(self.total), floats(learner.network)

    def after_step(self, step: Step) -> None:
        torch._foreach_lerp_(*self.pairs, self.rate)
        self.mass.mul_(1 - self.rate).add_(self.rate)

    def restore_derived(self) -> None:
        for average, total in zip(floats(self.average), floats(self.total), strict=True):
            torch.div(total, self.mass, out=average)

    def prepare_readouts(self, learner: Learner) -> None:
        self.restore_derived()
        self.update_means(learner, self.averaged(learner.network))

    def averaged(self, live: Network) -> Network:
        """The network that holds the average."""
        return self.average

    def readouts(self) -> dict[str, Readout]:
        readouts: dict[str, Readout] = {"average": lambda step: self.forward_average(step).logits}
        return readouts | ({"average_mean": self.nearest_mean} if self.has_means else {})

    def forward_average(self, step: Step) -> Output:
        return step.forward(network=self.averaged(step.network))

    def nearest_mean(self, step: Step) -> Tensor:
        return self.mean_scores(self.forward_average(step).features, self.scale)
