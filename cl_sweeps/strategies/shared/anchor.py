"""The penalty that EWC and SI share: weight·Σ_i importance_i·(θ_i − θ*_i)², with no factor ½, from task 2."""

import torch
from torch import Tensor

from cl_sweeps.strategies.shared.flat import flatten, trained
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class Anchored(Strategy):
    """θ* is the weights at the end of the previous task. A subclass says how much each of them matters."""

    capturable = True
    anchor: Tensor
    importance: Tensor

    def __init__(self, weight: float) -> None:
        super().__init__()
        self.weight = weight

    def build(self, learner: Learner) -> None:
        self.register_buffer("anchor", flatten(trained(learner.network)).detach())
        self.register_buffer("importance", torch.zeros_like(self.anchor))

    def terms(self, learner: Learner) -> dict[str, Term]:
        return {self.name: Term(self.penalty, self.weight)} if learner.task.number > 1 else {}

    def penalty(self, step: Step) -> Tensor:
        return self.importance.dot((flatten(trained(step.network)) - self.anchor).square())

    @torch.no_grad()
    def end_task(self, learner: Learner) -> None:
        if self.weight and learner.task.number < len(learner.scenario.tasks):
            weights = flatten(trained(learner.network))
            self.update_importance(learner, weights - self.anchor)
            self.anchor.copy_(weights)

    def update_importance(self, learner: Learner, moved: Tensor) -> None:
        raise NotImplementedError
