"""Replay in a pass and a cross-entropy of its own, as in DER++, BFP and ER-ACE. From task `from_task`:

    L = weight·CE(f(D), y_D)

ER instead joins the draw to the stream batch, which BatchNorm makes a different method.
"""

from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.settings import Count, NonNegative
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class LabelledReplay(Strategy):
    capturable = True

    def __init__(self, weight: NonNegative, from_task: Count) -> None:
        super().__init__()
        self.weight = weight
        self.from_task = from_task

    def plan(self, plan: Plan) -> None:
        plan.draw("replay")

    def terms(self, learner: Learner) -> dict[str, Term]:
        return (
            {"replay_ce": Term(self.loss, self.weight, concurrent=True)}
            if learner.task.number >= self.from_task
            else {}
        )

    def loss(self, step: Step) -> Tensor:
        output = step.forward("replay")
        return F.cross_entropy(output.logits, output.labels)
