"""IDER's idempotent distillation (Liu et al., ICLR 2026, arXiv 2603.00624), as in the authors' code. From task 2:

    J(X) = MSE(o, f_old(X, σ(o))),    o = f(X, u)
    L = weight·(current_ratio·J(x) + J(D))

f_old is the network at the end of the previous task. Its parameters are frozen, but the gradient flows through it
into σ(o), and it normalises by batch statistics. D is a draw of its own.

Departure: the authors compute f(x, u) again for J(x). Here the pass is shared, which gives the same gradient. With
`repeat_statistics` it moves BatchNorm's running statistics as far as their two passes do.
"""

from functools import partial
from typing import Literal

from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class IdempotentDistillation(Strategy):
    capturable = True

    def __init__(
        self,
        weight: float,
        current_ratio: float,
        teacher_mode: Literal["train", "eval"],
        repeat_statistics: bool,
        null_input: Literal["uniform", "zero"],
    ) -> None:
        super().__init__()
        self.weight = weight
        self.current_weight = weight * current_ratio
        self.teacher_mode = teacher_mode
        self.repeat_statistics = repeat_statistics
        self.null_input = null_input

    def extend_network(self, learner: Learner) -> None:
        if self.weight:
            learner.network.add_feedback(1 / learner.network.classes if self.null_input == "uniform" else 0.0)

    def build(self, learner: Learner) -> None:
        self.teacher = learner.network.frozen_copy(batch_statistics=self.teacher_mode == "train")

    def plan(self, plan: Plan) -> None:
        if plan.task.number > 1:
            plan.draw("distill")
            if self.repeat_statistics and self.current_weight:
                plan.repeated.add("stream")

    def terms(self, learner: Learner) -> dict[str, Term]:
        if learner.task.number == 1:
            return {}
        return {
            "idempotent_distill": Term(partial(self.loss, "stream"), self.current_weight, concurrent=True),
            "replay_idempotent_distill": Term(partial(self.loss, "distill"), self.weight, concurrent=True),
        }

    def loss(self, name: str, step: Step) -> Tensor:
        logits = step.forward(name).logits
        return F.mse_loss(logits, step.forward(name, network=self.teacher, feedback=logits.softmax(dim=1)).logits)

    def end_task(self, learner: Learner) -> None:
        self.teacher.load_state_dict(learner.network.state_dict())
