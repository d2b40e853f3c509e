"""BFP: backward feature projection (Gu, Shim and Shkurti, CVPR 2023), as in the authors' code. From task 2:

    L = weight·mean over the rows i of x ∪ D of ‖A·h(x_i) + a − h_old(x_i)‖₂ / √d  +  logit_weight·MSE(f(D'), f_old(D'))

The old network is the one at the end of the previous task, in eval mode. The layer (A, a) starts afresh in each task,
and has its own SGD. The second term takes the place of DER's, so stored logits serve only in task 1.

With `joint_pass`, x ∪ D goes through the network again as one batch, as in the IDER authors' BFP+ID. Otherwise x
keeps the features of its main pass, and D has a pass of its own.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from cl_sweeps.settings import NonNegative, Share
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.optimizers import fused_sgd
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.row import STREAM
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class FeatureProjection(Strategy):
    capturable = True

    def __init__(
        self, weight: NonNegative, logit_weight: NonNegative, joint_pass: bool, lr: NonNegative, momentum: Share
    ) -> None:
        super().__init__()
        self.weight = weight
        self.logit_weight = logit_weight
        self.joint_pass = joint_pass
        self.lr = lr
        self.momentum = momentum

    def build(self, learner: Learner) -> None:
        self.teacher = learner.teacher()
        self.projector = nn.Linear(learner.network.features, learner.network.features)

    def begin_task(self, learner: Learner) -> None:
        self.projector.reset_parameters()

    def optimizers(self, learner: Learner) -> list[Optimizer]:
        return [fused_sgd(self.projector.parameters(), lr=self.lr, momentum=self.momentum)]

    def plan(self, plan: Plan) -> None:
        if plan.task.number > 1:
            plan.draw("logits")
            plan.draw("projection")

    def terms(self, learner: Learner) -> dict[str, Term]:
        if learner.task.number == 1:
            return {}
        return {
            "replay_logits": Term(self.logit_loss, self.logit_weight, replaces=True, concurrent=True),
            "projection": Term(self.projection_loss, self.weight, concurrent=True),
        }

    def logit_loss(self, step: Step) -> Tensor:
        return F.mse_loss(step.forward("logits").logits, step.forward("logits", network=self.teacher).logits)

    def projection_loss(self, step: Step) -> Tensor:
        names = step.present((STREAM, "projection"))
        passes = [names] if self.joint_pass else [(name,) for name in names]
        new = torch.cat([step.forward(*batches).features for batches in passes])
        old = step.forward(*names, network=self.teacher).features
        return (self.projector(new) - old).norm(dim=1).mean() / new.shape[1] ** 0.5
