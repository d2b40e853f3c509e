"""GEM (Lopez-Paz and Ranzato, "Gradient Episodic Memory for Continual Learning", NeurIPS 2017), as in Mammoth.

Row k of G is the cross-entropy's gradient over all stored images of earlier task k, and g that of the step's loss.
If an entry of Gg is negative:

    g ← g + Gᵀv,    v = argmin over v ≥ γ of ½·vᵀ(GGᵀ + 0.001·I)v + (Gg)ᵀv

γ is `margin`. The problem is solved on the host in float64, so the step cannot be captured.

Departures: non-negative least squares in v − γ replaces the reference's general solver; the problem has one solution.
The memory's passes follow the stream's instead of preceding it, which affects only BatchNorm's running statistics.
"""

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from cl_sweeps.settings import NonNegative
from cl_sweeps.strategies.shared.flat import batch_gradient, read_gradient, write_gradient
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy

RIDGE = 1e-3
COLUMNS = 2**20  # of G at a time: a whole float64 copy would be twice its size


def multipliers(gram: np.ndarray, dots: np.ndarray, margin: float) -> np.ndarray:
    """v, from GGᵀ and Gg."""
    values, vectors = np.linalg.eigh(gram)
    roots = np.sqrt(values.clip(min=0) + RIDGE)
    factor = roots[:, None] * vectors.T  # factorᵀ·factor = GGᵀ + ridge
    return margin + nnls(factor, -(vectors.T @ dots) / roots - margin * factor.sum(axis=1))[0]


def project(gradient: Tensor, rows: Tensor, margin: float) -> Tensor:
    if not (rows @ gradient < 0).any():
        return gradient
    products = rows.new_zeros(len(rows), len(rows) + 1, dtype=torch.float64)
    for block, part in zip(rows.split(COLUMNS, dim=1), gradient.split(COLUMNS), strict=True):
        wide = torch.cat([block, part[None]]).double()
        products += wide[:-1] @ wide.T
    found = products.cpu().numpy()
    if not np.isfinite(found).all():  # training has diverged, which the check of the loss reports
        return gradient
    return gradient.addmv(rows.T, torch.from_numpy(multipliers(found[:, :-1], found[:, -1], margin)).to(rows))


class Gem(Strategy):
    needs = Needs(task_end_memory="it passes the same stored images at every step of a task")

    def __init__(self, margin: NonNegative) -> None:
        super().__init__()
        self.margin = margin

    def build(self, learner: Learner) -> None:
        self.scenario = learner.scenario

    def plan(self, plan: Plan) -> None:
        items = plan.memory.items
        for task in self.scenario.tasks[: plan.task.number - 1]:
            if len(stored := items[np.isin(items, task.train)]):
                plan.add_batch(f"task{task.number}", np.tile(stored, (plan.steps, 1)))

    def adjust_gradients(self, step: Step) -> None:
        if names := [f"task{number}" for number in range(1, step.task.number) if f"task{number}.index" in step.row]:
            rows = torch.stack([batch_gradient(step, name) for name in names])
            write_gradient(step.network, project(read_gradient(step.network), rows, self.margin))
