"""Deep streaming linear discriminant analysis (Hayes and Kanan, CVPR Workshops 2020).

Λ = ((1 − ε)Σ + ε·v·I)⁻¹,  score_c = zᵀΛμ_c − ½ μ_cᵀΛμ_c

Departures: Σ is the pooled covariance within classes, which unlike the paper's running estimate does not depend on
the order of the images. And v, which is 1 in the paper, is the mean of Σ's diagonal, so that ε suits any scale.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from cl_sweeps.errors import SettingError
from cl_sweeps.strategies.frozen.closed_form import ClosedForm, Examples
from cl_sweeps.strategies.frozen.moments import merge_classes
from cl_sweeps.strategies.frozen.triangle import Triangle


class LinearDiscriminant(ClosedForm):
    readout = "slda"
    means: Tensor
    centre: Tensor  # of the class means. Measuring from it shifts all scores alike, and spares float32 large numbers
    weights: Tensor
    biases: Tensor

    def __init__(self, shrinkage: Annotated[float, Field(gt=0, lt=1)]) -> None:
        """`shrinkage` is ε."""
        super().__init__()
        self.shrinkage = shrinkage

    def allocate(self, classes: int, width: int) -> None:
        self.scatter = Triangle(width, torch.float64)
        self.register_buffer("means", torch.zeros(classes, width, dtype=torch.float64))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("weights", torch.zeros(classes, width))
        self.register_buffer("biases", torch.zeros(classes))
        self.training_only = ("means", *self.scatter.names("scatter"))

    def fit(self, task: Examples, sample: Tensor) -> Tensor:
        left_out = task[sample]
        self.scatter.add_products(merge_classes(self.means, task.features.double(), task.labels, self.counts))
        self.centre.copy_(self.means[self.counts > 0].mean(dim=0))
        trace = self.scatter.trace() or float(self.means.square().sum()) or 1.0  # no class may have two images yet
        factor = self.scatter.cholesky(self.shrinkage / (1 - self.shrinkage) * trace / self.scatter.size)
        if factor is None:
            raise SettingError(f"strategies.{self.name}.shrinkage={self.shrinkage} is lost in rounding. Raise it.")
        gain = int(self.counts.sum()) / (1 - self.shrinkage)  # Λ is this times the inverse of LLᵀ
        means = factor.solve_(self.means - self.centre)
        self.biases.copy_(-gain / 2 * means.square().sum(dim=1))
        self.weights.copy_(gain * factor.solve_transposed_(means.clone()))
        images = factor.solve_(left_out.features.double() - self.centre)
        return -gain / 2 * left_out_distances(images, left_out.labels, means, self.counts)

    def scores(self, features: Tensor, classes: int) -> Tensor:
        return (features - self.centre) @ self.weights[:classes].T + self.biases[:classes]


def left_out_distances(images: Tensor, labels: Tensor, means: Tensor, counts: Tensor) -> Tensor:
    """Squared distances to the means, had each image been left out of its mean and of the scatter (Sherman-Morrison).

    Images and means are whitened by the scatter matrix with its shrinkage.
    """
    deviations = images - means[labels]
    stretch = (counts[labels] / (counts[labels] - 1).to(images.dtype))[:, None]
    own = deviations.square().sum(dim=1, keepdim=True)
    distances = images.square().sum(dim=1, keepdim=True) - 2 * images @ means.T + means.square().sum(dim=1)
    overlaps = (deviations * images).sum(dim=1, keepdim=True) - deviations @ means.T
    distances.scatter_(1, labels[:, None], stretch**2 * own)
    overlaps.scatter_(1, labels[:, None], stretch * own)
    return distances + stretch * overlaps.square() / (1 - stretch * own).clamp(min=torch.finfo(images.dtype).eps)
