"""End each task on the moving average of its weights, as in stochastic weight averaging (Izmailov et al., UAI 2018).

The average has none of the last steps' noise. It becomes the network: it is scored, distilled from, and trained on.
So its readouts, `average` and `average_mean`, differ from the network's own only inside a task.
"""

import torch

from cl_sweeps.backbones.network import Network
from cl_sweeps.strategies.readouts.weight_average import WeightAverage, floats
from cl_sweeps.training.learner import Learner


class AdoptedAverage(WeightAverage):
    derived = ("average", "total")  # a finished run needs neither
    inside_task = False

    def begin_task(self, learner: Learner) -> None:
        torch._foreach_zero_([*floats(self.total), self.mass])

    def end_task(self, learner: Learner) -> None:
        self.restore_derived()
        torch._foreach_copy_(floats(learner.network), floats(self.average))

    def prepare_readouts(self, learner: Learner) -> None:
        self.inside_task = not learner.task_ended
        super().prepare_readouts(learner)

    def averaged(self, live: Network) -> Network:
        return self.average if self.inside_task else live
