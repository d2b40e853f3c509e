"""The nearest class mean of SimpleCIL (Zhou et al., IJCV 2024): score_c = cos(f(x), μ_c), with μ_c of raw features."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.strategies.frozen.closed_form import ClosedForm, Examples
from cl_sweeps.strategies.frozen.moments import merge_classes


class CosineToMeans(ClosedForm):
    readout = "ncm"
    training_only = ("means",)
    means: Tensor
    directions: Tensor  # the means at unit length

    def allocate(self, classes: int, width: int) -> None:
        self.register_buffer("means", torch.zeros(classes, width, dtype=torch.float64))
        self.register_buffer("directions", torch.zeros(classes, width))

    def fit(self, task: Examples, sample: Tensor) -> Tensor:
        left_out = task[sample]
        merge_classes(self.means, task.features.double(), task.labels, self.counts)
        self.directions.copy_(F.normalize(self.means))
        others = self.counts[left_out.labels, None] * self.means[left_out.labels] - left_out.features
        own = (F.normalize(left_out.features) * F.normalize(others)).sum(dim=1, keepdim=True)
        return self.scores(left_out.features, len(self.means)).scatter(1, left_out.labels[:, None], own.float())

    def scores(self, features: Tensor, classes: int) -> Tensor:
        return F.normalize(features) @ self.directions[:classes].T
