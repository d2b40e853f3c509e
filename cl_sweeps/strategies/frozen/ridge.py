"""Ridge regression onto one-hot labels, and RanPAC without its adapter (McDonnell et al., NeurIPS 2023).

h = max(0, Wᵀf(x)) with W drawn once from N(0, 1); for plain ridge, h = f(x)
G ← G + HᵀH,  Q ← Q + HᵀY,  scores = hᵀ(G + λI)⁻¹Q

Each task chooses λ anew: the power of ten with the least squared error on a fifth of its images, after a fit to its
other images alone. RanPAC works in float32, as its authors do, and plain ridge in float64.

Departures, none of which applies to the paper's benchmark:
- The powers of ten follow the features' scale, from where rounding would outweigh λ up to the trace of G. The authors'
  run from 10⁻⁸ to 10⁸.
- A task of more than 5,000 images chooses on 5,000 of them.
- A task with one class, or with under 20 images, cannot choose. It keeps the earlier λ, or in the first task takes a
  tenth of the mean of ‖h‖².
"""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.errors import TrainingError
from cl_sweeps.strategies.frozen.closed_form import ClosedForm, Examples
from cl_sweeps.strategies.frozen.triangle import Triangle
from cl_sweeps.training.evaluation import Evaluation
from cl_sweeps.training.learner import Learner

SEARCH_IMAGES = 5000  # at most; also how many images are lifted at a time
LEAST_SEARCH_IMAGES = 20


class Ridge(ClosedForm):
    readout = "ridge"
    precision = torch.float64
    class_sums: Tensor  # Qᵀ
    weights: Tensor  # (classes, size)
    penalty: Tensor  # λ; 0 before the first task

    def allocate(self, classes: int, width: int) -> None:
        self.gram = Triangle(width, self.precision)
        self.register_buffer("class_sums", torch.zeros(classes, width, dtype=self.precision))
        self.register_buffer("weights", torch.zeros(classes, width))
        self.register_buffer("penalty", torch.zeros((), dtype=torch.float64))
        self.training_only = ("class_sums", *self.gram.names("gram"))

    def lift(self, features: Tensor) -> Tensor:
        """h for each image."""
        return features

    def fit(self, task: Examples, sample: Tensor) -> Tensor:
        for start in reversed(range(0, len(task), SEARCH_IMAGES)):
            part = task[start : start + SEARCH_IMAGES]
            rows, targets = self.rows_and_targets(part)
            self.gram.add_products(rows)
            self.class_sums.addmm_(targets.T, rows)
        images, trace = int(self.counts.sum()), self.gram.trace() or 1.0
        candidates = penalties(trace, images, self.precision)
        present = part.labels.unique()
        if len(part) >= LEAST_SEARCH_IMAGES and len(present) > 1:
            self.penalty.fill_(best_penalty(rows, targets[:, present], candidates))
        self.penalty.fill_(max(float(self.penalty) or trace / images / 10, candidates[0]))
        if (factor := self.gram.cholesky(float(self.penalty))) is None:
            raise TrainingError(f"{self.readout} cannot be solved in {self.precision} for these features. Use slda")
        weights = factor.solve_transposed_(factor.solve_(self.class_sums.clone()))
        self.weights.copy_(weights)
        rows, targets = self.rows_and_targets(task[sample])
        leverage = factor.solve_(rows.clone()).square().sum(dim=1, keepdim=True)
        return targets - (targets - rows @ weights.T) / (1 - leverage).clamp(min=torch.finfo(self.precision).eps)

    def rows_and_targets(self, examples: Examples) -> tuple[Tensor, Tensor]:
        targets = F.one_hot(examples.labels, len(self.counts))
        return self.lift(examples.features).to(self.precision), targets.to(self.precision)

    def scores(self, features: Tensor, classes: int) -> Tensor:
        return self.lift(features) @ self.weights[:classes].T

    def measure(self, learner: Learner, evaluation: Evaluation) -> dict[str, float]:
        return super().measure(learner, evaluation) | {"ridge_penalty": float(self.penalty)}


class RanPac(Ridge):
    readout = "ranpac"
    precision = torch.float32
    projection: Tensor  # W

    def __init__(self, size: Annotated[int, Field(ge=1, le=30_000)]) -> None:
        """`size` is the paper's M, the length of h."""
        super().__init__()
        self.size = size

    def allocate(self, classes: int, width: int) -> None:
        super().allocate(classes, self.size)
        self.register_buffer("projection", torch.randn(width, self.size))

    def lift(self, features: Tensor) -> Tensor:
        return (features @ self.projection).relu_()


def penalties(trace: float, images: int, precision: torch.dtype) -> list[float]:
    """The powers of ten that λ is chosen from. With few images, leaving one out needs a wider margin over rounding."""
    rounding = max(torch.finfo(precision).eps, 1e-10) * trace * (1 + 1000 / images)
    return [10.0**power for power in range(math.floor(math.log10(rounding)), math.ceil(math.log10(trace)) + 1)]


def best_penalty(rows: Tensor, targets: Tensor, candidates: list[float]) -> float:
    """Fit to the first 80% of the rows. With fewer of those than columns, the smaller system in HHᵀ is solved."""
    count = int(0.8 * len(rows))
    fitted, held_out, known = rows[:count], rows[count:], targets[:count].T
    if count < rows.shape[1]:
        vectors, held_out = fitted.T, held_out @ fitted.T
    else:
        vectors, known = fitted, known @ fitted
    system = Triangle(vectors.shape[1], rows.dtype).to(rows.device)
    system.add_products(vectors)
    errors = {}
    for penalty in reversed(candidates):
        if (factor := system.cholesky(penalty)) is not None:
            solution = factor.solve_transposed_(factor.solve_(known.clone()))
            errors[penalty] = float(F.mse_loss(held_out @ solution.T, targets[count:]))
    return min(errors, key=errors.__getitem__)
