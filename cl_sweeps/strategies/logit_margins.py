"""X-DER's constraints on past and future logits (Boschini et al., TPAMI 2022), as in classic Mammoth.

    L_past = mean⁺( stopgrad(max p[past]) + margin − max p[current] )           p: the softmax over seen columns
    L_future = mean⁺( max f[future] + margin − max f[the row's own task] )
    L = weight·(L_past + L_future)

mean⁺ averages the positive entries, and is 0 if there are none. L_past covers the stream batch; L_future also covers
X-DER's two draws, each stored image once.
"""

import torch
from torch import Tensor

from cl_sweeps.settings import NonNegative
from cl_sweeps.strategies.logit_rewriting import DRAWS, replayed
from cl_sweeps.strategies.requirements import require_disjoint_tasks
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import STREAM, Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


def positive_mean(values: Tensor) -> Tensor:
    return values.relu().sum() / (values > 0).sum().clamp(min=1)


class LogitMargins(Strategy):
    capturable = True
    task_of: Tensor  # each column's

    def __init__(self, weight: NonNegative, margin: NonNegative) -> None:
        super().__init__()
        self.weight = weight
        self.margin = margin

    def build(self, learner: Learner) -> None:
        require_disjoint_tasks(learner)
        sizes = torch.tensor([block.stop - block.start for block in learner.scenario.blocks])
        self.register_buffer("task_of", torch.repeat_interleave(sizes))

    def plan(self, plan: Plan) -> None:
        for name in DRAWS:
            plan.draw(name)

    def terms(self, learner: Learner) -> dict[str, Term]:
        terms = {}
        if learner.task.number > 1:
            terms["past_margin"] = Term(self.past_loss, self.weight, concurrent=True)
        if learner.task.seen.stop < learner.network.classes:
            terms["future_margin"] = Term(self.future_loss, self.weight, concurrent=True)
        return terms

    def past_loss(self, step: Step) -> Tensor:
        probabilities = step.forward(STREAM).logits[:, step.task.seen].softmax(dim=1)
        past, current = (probabilities[:, columns].amax(dim=1) for columns in (step.task.past, step.task.current))
        return positive_mean(past.detach() + self.margin - current)

    def future_loss(self, step: Step) -> Tensor:
        output = step.forward(STREAM)
        excess = self.future_excess(output.logits, output.labels, step.task.future)
        if step.has("replay"):
            _, logits, labels, first = replayed(step)
            excess = torch.cat([excess, first * self.future_excess(logits, labels, step.task.future)])
        return positive_mean(excess)

    def future_excess(self, logits: Tensor, labels: Tensor, future: slice) -> Tensor:
        foreign = self.task_of.index_select(0, labels)[:, None] != self.task_of
        return logits[:, future].amax(dim=1) + self.margin - logits.masked_fill(foreign, -torch.inf).amax(dim=1)
