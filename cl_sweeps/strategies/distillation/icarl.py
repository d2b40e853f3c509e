"""iCaRL's loss (Rebuffi et al., CVPR 2017), as in classic Mammoth. With no exemplars it is LwF.MC.

    L = ( Σ over current columns of BCE(f(x), one-hot y) + weight·Σ over past columns of BCE(f(x), sigmoid(f_old(x))) )
        / the number of seen columns,    averaged over rows

f_old is the network at the end of the previous task, in eval mode. The paper has no weight, which is to say 1. The
division makes gradients small, hence the large learning rates. If a continued run (`start_from`) brings more images of
a known class, that class's rows have their label as the target in the past columns too.

Departure: the herding and the nearest-mean readout that go with this loss use unit-length features, as current
Mammoth does. Classic Mammoth uses raw ones.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.settings import NonNegative
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs, verify_needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class SigmoidDistillation(Strategy):
    capturable = True
    needs = Needs(new_classes="it learns labels only for the classes that are new in a task")

    def __init__(self, weight: NonNegative) -> None:
        super().__init__()
        self.weight = weight

    def build(self, learner: Learner) -> None:
        if not learner.scenario.earlier:
            verify_needs(Needs(disjoint_tasks=True), learner)
        self.scenario = learner.scenario
        self.teacher = learner.teacher()

    def plan(self, plan: Plan) -> None:
        if not self.scenario.disjoint:
            recurs = np.isin(np.arange(plan.task.past.stop), self.scenario.labels[plan.task.train])
            plan.add("distill.recurs", np.tile(recurs, (plan.steps, 1)))

    def terms(self, learner: Learner) -> dict[str, Term]:
        terms = {"ce": Term(self.classification, replaces=True, concurrent=True)}
        if learner.task.number > 1:
            terms["distill"] = Term(self.distillation, self.weight, concurrent=True)
        return terms

    def classification(self, step: Step) -> Tensor:
        labels, current = step.batch().labels, step.task.current
        one_hot = labels[:, None] == torch.arange(current.start, current.stop, device=labels.device)
        return binary_loss(step, current, one_hot.float())

    def distillation(self, step: Step) -> Tensor:
        past = step.task.past
        targets = step.forward(network=self.teacher).logits[:, past].sigmoid()
        if not self.scenario.disjoint:
            one_hot = step.batch().labels[:, None] == torch.arange(past.stop, device=step.device)
            recurs = (one_hot & step["distill.recurs"]).any(dim=1, keepdim=True)
            targets = torch.where(recurs, one_hot.float(), targets)
        return binary_loss(step, past, targets)


def binary_loss(step: Step, columns: slice, targets: Tensor) -> Tensor:
    total = F.binary_cross_entropy_with_logits(step.forward().logits[:, columns], targets, reduction="sum")
    return total / (len(targets) * step.task.seen.stop)
