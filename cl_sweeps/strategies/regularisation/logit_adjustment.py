"""Logit adjustment (Menon et al., ICLR 2021), for a main batch in which the current classes outnumber the replayed.

    L = CE(f(x) + strength·log π, y)

π counts each class's rows in the epoch's main batches, plus one. The offset explains the imbalance during training, so
the logits, which predict without it, need not. It is a soft form of ER-ACE's mask. List this strategy after those
that add to the main batch.
"""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.settings import NonNegative
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class LogitAdjustment(Strategy):
    capturable = True

    def __init__(self, strength: NonNegative) -> None:
        super().__init__()
        self.strength = strength

    def build(self, learner: Learner) -> None:
        self.scenario = learner.scenario

    def plan(self, plan: Plan) -> None:
        labels = self.scenario.labels[np.concatenate([plan.images_of(name) for name in plan.main])]
        counts = np.bincount(labels, minlength=len(self.scenario.classes)) + 1
        plan.add("log_prior", np.tile(self.strength * np.log(counts / counts.max()), (plan.steps, 1)))

    def terms(self, learner: Learner) -> dict[str, Term]:
        return {"ce": Term(self.loss, replaces=True, concurrent=True)}

    def loss(self, step: Step) -> Tensor:
        output = step.forward()
        return F.cross_entropy(output.logits + step["log_prior"], output.labels)
