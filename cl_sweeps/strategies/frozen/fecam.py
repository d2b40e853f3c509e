"""FeCAM (Goswami et al., NeurIPS 2023) in its setting for a ViT: a Mahalanobis distance for each class.

z = f(x)/‖f(x)‖,  S_c = Σ_c + γ·v_c·I with v_c the mean of Σ_c's diagonal,  R_c = S_c scaled to a unit diagonal
score_c = −(z − μ_c)ᵀR_c⁻¹(z − μ_c)

Only a triangular factor of each R_c⁻¹ is kept. When a class recurs, its covariance is worked back from that.

Departure: a class of one image has no covariance. It gets R_c = γ/(1 + γ)·I, which is what R_c comes to in the
directions in which a class's images do not vary. With R_c = I it would draw the images of all other classes.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.errors import SettingError
from cl_sweeps.strategies.frozen.closed_form import ClosedForm, Examples
from cl_sweeps.strategies.frozen.moments import merge_class
from cl_sweeps.strategies.frozen.triangle import Triangle, entries

MOST_BYTES = 2 * 10**9  # also the most that one ONNX file holds
NO_VARIANCE = 1e-12  # summed over the entries of z, whose own rounding is about this


class ClassCovariances(ClosedForm):
    readout = "fecam"
    training_only = ("means", "scatter_diagonals")
    means: Tensor
    scatter_diagonals: Tensor  # of (n_c − 1)·Σ_c, whose scale R_c does not depend on
    whitened_means: Tensor

    def __init__(self, shrinkage: Annotated[float, Field(ge=1e-3)]) -> None:
        """`shrinkage` is the paper's γ₁. Its γ₂ is 0."""
        super().__init__()
        self.shrinkage = shrinkage

    def allocate(self, classes: int, width: int) -> None:
        if (size := 4 * classes * entries(width)) > MOST_BYTES:
            raise SettingError(
                f"method=fecam keeps a matrix for each class: {size / 1e9:.1f} GB for {classes} classes of {width} "
                f"features, and its limit is {MOST_BYTES / 1e9:.0f} GB. Use method=slda or best, or a narrower encoder."
            )
        self.whitening = Triangle(width, torch.float32, classes)  # W_c, where W_cᵀW_c = R_c⁻¹
        for name in self.training_only:
            self.register_buffer(name, torch.zeros(classes, width, dtype=torch.float64))
        self.register_buffer("whitened_means", torch.zeros(classes, width))

    def fit(self, task: Examples, sample: Tensor) -> Tensor:
        left_out = task[sample]
        own = left_out.features.new_zeros(len(left_out))
        for label in task.labels.unique().tolist():
            rows = F.normalize(task.features[task.labels == label].double())
            deviations = merge_class(self.means[label], rows, int(self.counts[label]))
            scatter = self.scatter(label).addmm_(deviations.T, deviations)
            self.scatter_diagonals[label] = scatter.diagonal()
            whitening = self.whitening_of(scatter)
            self.whitening.store(whitening, label)
            self.whitened_means[label] = whitening @ self.means[label].float()
            if (members := left_out.labels == label).any():
                own[members] = self.left_out_distances(left_out.features[members], label, scatter).float()
        classes = int(self.counts.nonzero().max()) + 1
        scores = F.pad(self.scores(left_out.features, classes), (0, len(self.counts) - classes))
        return scores.scatter(1, left_out.labels[:, None], -own[:, None])

    def spreads(self, diagonal: Tensor) -> Tensor:
        """The square roots of S's diagonal, given Σ's."""
        return (diagonal + self.shrinkage * diagonal.mean()).sqrt()

    def whitening_of(self, scatter: Tensor) -> Tensor:
        identity = torch.eye(len(scatter), device=scatter.device)
        if scatter.trace() < NO_VARIANCE:
            return (1 + 1 / self.shrinkage) ** 0.5 * identity
        spreads = self.spreads(scatter.diagonal())
        correlations = (scatter / spreads.outer(spreads)).fill_diagonal_(1)
        return torch.linalg.solve_triangular(torch.linalg.cholesky(correlations).float(), identity, upper=False)

    def scatter(self, label: int) -> Tensor:
        """The inverse of `whitening_of`, for a class as it is stored."""
        diagonal = self.scatter_diagonals[label]
        if diagonal.sum() < NO_VARIANCE:
            return diagonal.new_zeros(len(diagonal), len(diagonal))
        factor = torch.linalg.solve_triangular(
            self.whitening.square(label).double(), torch.eye(len(diagonal)).to(diagonal), upper=False
        )
        factor *= self.spreads(diagonal)[:, None]
        return (factor @ factor.T).diagonal_scatter(diagonal)

    def left_out_distances(self, features: Tensor, label: int, scatter: Tensor) -> Tensor:
        """From their own class, had each been left out (Sherman-Morrison). v_c loses what it would on average."""
        count = int(self.counts[label])
        stretch = count / (count - 1)
        deviations = F.normalize(features.double()) - self.means[label]
        if count == 2 or scatter.trace() < NO_VARIANCE:
            return stretch**2 * (1 + 1 / self.shrinkage) * deviations.square().sum(dim=1)
        shrunk = scatter.clone()
        shrunk.diagonal().add_(self.shrinkage * scatter.diagonal().mean() * (count - 2) / (count - 1))
        removed = stretch**0.5 * deviations
        offsets = stretch * deviations * (shrunk.diagonal() - removed.square()).sqrt()
        factor = torch.linalg.cholesky(shrunk)
        offsets, removed = (torch.linalg.solve_triangular(factor, rows.T, upper=False) for rows in (offsets, removed))
        leverage = removed.square().sum(dim=0)
        return offsets.square().sum(dim=0) + (offsets * removed).sum(dim=0).square() / (1 - leverage)

    def scores(self, features: Tensor, classes: int) -> Tensor:
        unit = F.normalize(features)
        distances = []
        for rows, strip in self.whitening.strips():
            means = self.whitened_means[:classes, rows]
            whitened = F.linear(unit[:, : rows.stop], strip[:classes].flatten(0, 1), -means.flatten())
            distances.append(torch.linalg.vector_norm(whitened.unflatten(1, means.shape), dim=2).square())
        return -torch.stack(distances).sum(dim=0)
