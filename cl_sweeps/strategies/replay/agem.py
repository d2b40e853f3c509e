"""A-GEM (Chaudhry et al., "Efficient Lifelong Learning with A-GEM", ICLR 2019), as in Mammoth.

    g ← g − (g·r / r·r)·r    if g·r < 0

g is the gradient of the step's loss, and r that of the cross-entropy of one draw, in a separate pass. The memory's
loss is never minimised, so class-IL accuracy stays near that of fine-tuning.

The memory holds capacity / tasks images of each task, as in Mammoth's 2020 code. Its current code stores one batch.
"""

from torch import Tensor

from cl_sweeps.strategies.shared.flat import batch_gradient, read_gradient, write_gradient
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy


def project(gradient: Tensor, reference: Tensor) -> Tensor:
    conflict = (gradient * reference).sum().clamp(max=0) / reference.square().sum().clamp(min=1e-30)
    return gradient.addcmul(reference, conflict, value=-1)


class AveragedGem(Strategy):
    capturable = True

    def plan(self, plan: Plan) -> None:
        plan.draw("reference")

    def adjust_gradients(self, step: Step) -> None:
        reference = batch_gradient(step, "reference")
        write_gradient(step.network, project(read_gradient(step.network), reference))
