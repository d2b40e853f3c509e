"""End each task on the moving average of its weights, as in stochastic weight averaging (Izmailov et al., UAI 2018).

The average has none of the last steps' noise. It becomes the network: it is scored, distilled from, and trained on.
So its readouts, `average` and `average_mean`, differ from the network's own only inside a task.

A run that is continued with a few images has too few steps for their noise to average out, and at the full rate one of
them can wreck an earlier class. So there the rate falls in proportion to the steps, below `FULL_RATE_STEPS`.
"""

import torch

from cl_sweeps.backbones.network import Network
from cl_sweeps.strategies.readouts.weight_average import WeightAverage, floats
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import Plan

FULL_RATE_STEPS = 100


class AdoptedAverage(WeightAverage):
    derived = ("average", "total")  # a finished run needs neither
    inside_task = False

    def build(self, learner: Learner) -> None:
        super().build(learner)
        self.is_continued = bool(learner.scenario.earlier)

    def plan(self, plan: Plan) -> None:
        if self.is_continued:
            plan.rates = plan.rates * min(1, plan.steps * plan.settings.epochs / FULL_RATE_STEPS)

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
