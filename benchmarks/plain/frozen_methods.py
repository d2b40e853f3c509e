"""Classifiers on frozen features, each fitted by the procedure of its authors' code."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.settings import Settings


class FrozenMethod:
    test_batch_size = 48

    def __init__(self, settings: Settings, width: int, classes: int) -> None:
        self.options = settings.strategies[settings.method]
        self.classes = classes
        self.means = torch.zeros(classes, width)

    def fit(self, features: Tensor, labels: Tensor) -> None:
        """Add one task, whose images are shuffled."""
        raise NotImplementedError

    def scores(self, features: Tensor, seen: int) -> Tensor:
        raise NotImplementedError


class Ncm(FrozenMethod):
    def fit(self, features: Tensor, labels: Tensor) -> None:
        for label in labels.unique():
            self.means[label] = features[labels == label].mean(dim=0)

    def scores(self, features: Tensor, seen: int) -> Tensor:
        return F.normalize(features) @ F.normalize(self.means[:seen]).T


class RanPac(FrozenMethod):
    """Each task solves the whole system for 17 penalties, and then once more. Without a projection it is ridge."""

    def __init__(self, settings: Settings, width: int, classes: int) -> None:
        super().__init__(settings, width, classes)
        size = self.options.get("size", width)
        self.projection = torch.randn(width, size) if "size" in self.options else None
        self.gram, self.class_sums = torch.zeros(size, size), torch.zeros(size, classes)

    def lift(self, features: Tensor) -> Tensor:
        return features if self.projection is None else (features @ self.projection).relu()

    def fit(self, features: Tensor, labels: Tensor) -> None:
        rows, targets = self.lift(features), F.one_hot(labels, self.classes).float()
        self.gram += rows.T @ rows
        self.class_sums += rows.T @ targets
        count = int(0.8 * len(rows))
        gram, class_sums = rows[:count].T @ rows[:count], rows[:count].T @ targets[:count]
        penalties = [10.0**power for power in range(-8, 9)]
        errors = [F.mse_loss(rows[count:] @ ridge(gram, class_sums, one), targets[count:]) for one in penalties]
        self.weights = ridge(self.gram, self.class_sums, penalties[np.nanargmin(errors)])

    def scores(self, features: Tensor, seen: int) -> Tensor:
        return self.lift(features) @ self.weights[:, :seen]


def ridge(gram: Tensor, class_sums: Tensor, penalty: float) -> Tensor:
    """A penalty that is lost in rounding gives noise, which the search then passes over."""
    return torch.linalg.solve_ex(gram + penalty * torch.eye(len(gram)), class_sums).result


class Fecam(FrozenMethod):
    """Every class's matrix is inverted anew for each test batch, by NumPy's pseudo-inverse in float64."""

    test_batch_size = 512

    def __init__(self, settings: Settings, width: int, classes: int) -> None:
        super().__init__(settings, width, classes)
        self.correlations: dict[int, np.ndarray] = {}

    def fit(self, features: Tensor, labels: Tensor) -> None:
        for label in labels.unique().tolist():
            rows = F.normalize(features[labels == label])
            self.means[label] = rows.mean(dim=0)
            shrunk = np.cov(rows.numpy(), rowvar=False)
            shrunk += self.options["shrinkage"] * shrunk.diagonal().mean() * np.eye(len(shrunk))
            self.correlations[label] = shrunk / np.sqrt(np.outer(shrunk.diagonal(), shrunk.diagonal()))

    def scores(self, features: Tensor, seen: int) -> Tensor:
        unit, distances = F.normalize(features), []
        for label in range(seen):
            offsets = (unit - self.means[label]).numpy()
            distances.append((offsets @ np.linalg.pinv(self.correlations[label]) * offsets).sum(axis=1))
        return -torch.from_numpy(np.stack(distances, axis=1))


class Slda(FrozenMethod):
    """The covariance is updated image by image, and inverted once for each task."""

    def __init__(self, settings: Settings, width: int, classes: int) -> None:
        super().__init__(settings, width, classes)
        self.counts, self.covariance = torch.zeros(classes), torch.zeros(width, width)

    def fit(self, features: Tensor, labels: Tensor) -> None:
        for row, label in zip(features, labels, strict=True):
            earlier, offset = self.counts.sum(), row - self.means[label]
            self.covariance = (earlier * self.covariance + earlier / (earlier + 1) * offset.outer(offset)) / (
                earlier + 1
            )
            self.counts[label] += 1
            self.means[label] += offset / self.counts[label]
        shrinkage = self.options["shrinkage"]
        shrunk = (1 - shrinkage) * self.covariance + shrinkage * torch.eye(len(self.covariance))
        self.weights = torch.linalg.solve(shrunk, self.means.T)

    def scores(self, features: Tensor, seen: int) -> Tensor:
        return (features @ self.weights - (self.means.T * self.weights).sum(dim=0) / 2)[:, :seen]


METHODS: dict[str, type[FrozenMethod]] = {"ncm": Ncm, "ridge": RanPac, "ranpac": RanPac, "fecam": Fecam, "slda": Slda}
