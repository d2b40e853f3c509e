"""ICF: always-on inter-cluster repulsion (Amin and Alam, arXiv 2510.07648), a negative result.

    L = CE + λ·L_icf,    L_icf = −mean over rows i and earlier classes c of ‖ĥ(x_i) − μ_c‖₂

ĥ is the unit-length feature from the main pass. μ_c is the unit-length mean of ĥ over all of a class's training
images, taken in eval mode when its task ends. In the paper there is no margin, a replayed image is also pushed from
its own class's centroid, and centroids are never refreshed. `margin`, `spare_own` and `refresh` change those three.
"""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.errors import Diverged
from cl_sweeps.strategies.shared.class_means import class_means, memory_means
from cl_sweeps.training.evaluation import Evaluation
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


def distances(features: Tensor, centroids: Tensor) -> Tensor:
    """(rows, centroids). The floor keeps the gradient finite where a feature lies on a centroid."""
    unit = F.normalize(features)
    squared = unit.square().sum(dim=1, keepdim=True) + centroids.square().sum(dim=1) - 2 * unit @ centroids.T
    return squared.clamp(min=1e-12).sqrt()


class CentroidRepulsion(Strategy):
    capturable = True
    centroids: Tensor

    def __init__(
        self, weight: float, margin: Annotated[float, Field(gt=0, le=2)] | None, spare_own: bool, refresh: bool
    ) -> None:
        super().__init__()
        self.weight = weight
        self.margin = margin
        self.spare_own = spare_own
        self.refresh = refresh
        self.needs = Needs(
            new_classes="ICF repels new classes from the centroids of earlier ones",
            memory="strategies.icf.refresh=true recomputes the centroids from it" if refresh else "",
        )

    def build(self, learner: Learner) -> None:
        self.register_buffer("centroids", torch.zeros(learner.network.classes, learner.network.features))

    def begin_epoch(self, learner: Learner) -> None:
        if self.refresh and learner.epoch > 0:
            self.refresh_centroids(learner)

    def terms(self, learner: Learner) -> dict[str, Term]:
        return {"icf": Term(lambda step: self.per_row(step).mean(), self.weight)} if learner.task.past.stop else {}

    def per_row(self, step: Step) -> Tensor:
        output = step.forward()
        apart = distances(output.features, self.centroids[step.task.past])
        if self.margin is not None:
            apart = apart.clamp(max=self.margin)
        if self.spare_own:
            apart = apart * (output.labels[:, None] != torch.arange(apart.shape[1], device=apart.device))
        return -apart.mean(dim=1)

    def end_task(self, learner: Learner) -> None:
        task = learner.task
        if self.refresh:
            self.refresh_centroids(learner)
        means = class_means(learner.features(task.train), learner.labels[task.train], len(self.centroids))
        self.centroids[task.current] = means[task.current]

    def refresh_centroids(self, learner: Learner) -> None:
        """Recompute the earlier classes' centroids from the memory. A class with no stored image keeps its own."""
        past = learner.task.past
        means = memory_means(learner, learner.network)[past]
        self.centroids[past] = torch.where(means.any(dim=1, keepdim=True), means, self.centroids[past])

    def probe(self, step: Step) -> dict[str, Tensor]:
        """The unweighted term, over rows of the task's new classes and over replayed rows of earlier ones."""
        if "icf" not in step.losses:
            return {}
        values, replayed = self.per_row(step), step.forward().labels < step.task.past.stop
        return {"icf_current": values[~replayed].mean(), "icf_replayed": values[replayed].mean()}

    def measure(self, learner: Learner, evaluation: Evaluation) -> dict[str, float]:
        """How far the earlier classes' centroids lie from where those classes' test images are now."""
        past = learner.task.past
        if not (evaluation.labels < past.stop).any():
            return {}
        now = class_means(evaluation.features, learner.labels[evaluation.indices], len(self.centroids))
        tested = np.unique(evaluation.labels[evaluation.labels < past.stop])
        return {"centroid_drift": (now - self.centroids)[tested].norm(dim=1).mean().item()}

    def check(self, learner: Learner) -> list[str]:
        norms = self.centroids[learner.task.seen].norm(dim=1)
        if not torch.allclose(norms, torch.ones_like(norms), atol=1e-4):
            raise Diverged("a centroid is not of unit length: the features have collapsed. Lower lr= or lambda=")
        return ["unit_centroids"]
