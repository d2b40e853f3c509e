"""`method=best` on features: a Gaussian for each class, which is the shared one widened along the class's own axes.

With z = f(x)/‖f(x)‖, Σ the pooled covariance within classes, v the mean of its diagonal, and N images of d features in
C classes:

    S = Σ + (shrinkage + d/N)·v·I
    S_c = S + weight/(n_c + 100)·T_c,    T_c the class's scatter matrix along its `rank` leading axes
    D_c = (z − μ_c)ᵀS_c⁻¹(z − μ_c) + log det S_c − e/n_c,    e = t·N/(N − C − t),    t = tr(S⁻¹Σ)
    score_c = −√(1 + D_c − min D)

So with few images it is a nearest class mean, with more a linear discriminant, and with many a quadratic one. e is the
expected distance of a new image from its class, so e/n_c is what the noise in μ_c adds: without that term a class of
few images would seldom win. The root keeps the order of the classes, and gives the heavier tails that real features
have. The constants were chosen on CIFAR-100's validation data.
"""

import copy
import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from cl_sweeps.settings import NonNegative
from cl_sweeps.strategies.frozen.closed_form import ClosedForm, Examples
from cl_sweeps.strategies.frozen.moments import merge_class

HALF_WEIGHT_IMAGES = 100  # a class of so many gives its own axes half of `weight`
FOLDS = 5


class Gaussians(nn.Module):
    """Call `add` for new images, and `solve` before scoring."""

    counts: Tensor
    means: Tensor
    scatter: Tensor  # summed over the classes
    axes: Tensor  # (classes, rank, width): A_c, where A_cᵀA_c = T_c
    # By Woodbury's identity, −D_c is this, but for a term that all classes share. x is z − centre.
    # x·weights_c + biases_c + ‖projections_c·x + offsets_c‖²
    centre: Tensor
    weights: Tensor
    biases: Tensor
    projections: Tensor
    offsets: Tensor

    def __init__(self, classes: int, width: int, rank: int, weight: float, shrinkage: float) -> None:
        super().__init__()
        self.weight = weight
        self.shrinkage = shrinkage
        self.register_buffer("counts", torch.zeros(classes, dtype=torch.int64))
        self.register_buffer("means", torch.zeros(classes, width, dtype=torch.float64))
        self.register_buffer("scatter", torch.zeros(width, width, dtype=torch.float64))
        self.register_buffer("axes", torch.zeros(classes, rank, width))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("weights", torch.zeros(classes, width))
        self.register_buffer("biases", torch.zeros(classes))
        self.register_buffer("projections", torch.zeros(classes, rank, width))
        self.register_buffer("offsets", torch.zeros(classes, rank))

    def add(self, examples: Examples) -> None:
        for label in examples.labels.unique().tolist():
            rows = F.normalize(examples.features[examples.labels == label].double())
            self.counts[label] += len(rows)
            deviations = merge_class(self.means[label], rows, int(self.counts[label]))
            self.scatter.addmm_(deviations.T, deviations)
            self.axes[label] = leading_axes(torch.cat([self.axes[label], deviations.float()]), self.axes.shape[1])

    def solve(self) -> None:
        seen = self.counts > 0
        counts, (_, rank, width) = self.counts[seen], self.axes.shape
        images = int(counts.sum())
        self.centre.copy_(self.means[seen].mean(dim=0))
        means = (self.means[seen] - self.centre).float()
        covariance, identity = self.scatter / images, torch.eye(width).to(self.scatter)
        # Until some class has two different images, the spread of the means gives the scale.
        varies = covariance.trace() > 1e-12
        variance = float(covariance.trace() if varies else means.square().sum() / images + 1e-12)
        ridge = (self.shrinkage + width / images) * variance / width
        factor = torch.linalg.cholesky(covariance + ridge * identity)
        whitening = torch.linalg.solve_triangular(factor, identity, upper=False).float()
        fitted = width - ridge * float(whitening.double().square().sum())  # t
        noise = fitted * images / max(images - len(counts) - fitted, 1e-3) if varies else 0.0
        means = means @ whitening.T
        axes = (self.weight / (counts + HALF_WEIGHT_IMAGES)).sqrt()[:, None, None] * self.axes[seen] @ whitening.T
        inner = torch.linalg.cholesky(axes @ axes.mT + identity[:rank, :rank].float())
        axes = torch.linalg.solve_triangular(inner, axes, upper=False)
        log_determinants = 2 * inner.diagonal(dim1=1, dim2=2).log().sum(dim=1)
        self.weights[seen] = 2 * means @ whitening
        self.biases[seen] = noise / counts - means.square().sum(dim=1) - log_determinants
        self.projections[seen] = axes @ whitening
        self.offsets[seen] = -(axes * means[:, None]).sum(dim=2)

    def forward(self, features: Tensor, classes: int) -> Tensor:
        centred = F.normalize(features) - self.centre
        offsets = self.offsets[:classes]
        along_axes = F.linear(centred, self.projections[:classes].flatten(0, 1), offsets.flatten())
        closeness = F.linear(centred, self.weights[:classes], self.biases[:classes])
        closeness = closeness + along_axes.unflatten(1, offsets.shape).square().sum(dim=2)
        closest = torch.where(self.counts[:classes] > 0, closeness, -torch.inf).amax(dim=1, keepdim=True)
        return -(1 + (closest - closeness).clamp(min=0)).sqrt()


def leading_axes(rows: Tensor, rank: int) -> Tensor:
    """The `rank` rows A whose AᵀA is nearest to that of these rows, from the smaller of two eigenproblems."""
    if len(rows) <= rows.shape[1]:
        _, vectors = torch.linalg.eigh((rows @ rows.T).double())
        return vectors[:, -rank:].T.float() @ rows
    values, vectors = torch.linalg.eigh((rows.T @ rows).double())
    return (vectors[:, -rank:] * values[-rank:].clamp(min=0).sqrt()).T.float()


class ClassSubspaces(ClosedForm):
    readout = "subspaces"
    factors_per_doubling = 8  # the root makes the loss steep on one side of its least value
    training_only = ("gaussians.means", "gaussians.scatter", "gaussians.axes")

    def __init__(
        self,
        rank: Annotated[int, Field(ge=1, le=256)],
        weight: Annotated[NonNegative, Field(le=100)],
        shrinkage: Annotated[float, Field(ge=1e-3)],
    ) -> None:
        super().__init__()
        self.rank = rank
        self.weight = weight
        self.shrinkage = shrinkage

    def allocate(self, classes: int, width: int) -> None:
        self.gaussians = Gaussians(classes, width, min(self.rank, width), self.weight, self.shrinkage)

    def fit(self, task: Examples, sample: Tensor) -> Tensor:
        """A class's axes have no formula for leaving one image out, so up to a fifth of the task is at a time."""
        scores = task.features.new_zeros(len(sample), len(self.counts))
        folds = math.ceil(FOLDS * len(sample) / len(task))
        by_class = task.labels[sample].argsort(stable=True)  # dealt out in turn, so that no fold has a whole class
        for fold in range(min(folds, len(sample))):
            places = by_class[fold::folds]
            kept = torch.ones_like(task.labels, dtype=torch.bool).index_fill_(0, sample[places], value=False)
            trial = copy.deepcopy(self.gaussians)
            trial.add(task[kept])
            trial.solve()
            scores[places] = trial(task.features[sample[places]], len(self.counts))
        self.gaussians.add(task)
        self.gaussians.solve()
        return scores

    def scores(self, features: Tensor, classes: int) -> Tensor:
        return self.gaussians(features, classes)
