"""Centroid distance distillation (Liu et al., ICASSP 2023). With one draw D, in a separate pass, from task 2:

    L = CE(x) + CE(D) + feature_weight·mean |h(D) − h̄| + λ·mean over tasks of MSE(W, W̄)

The classifier is `scale` times a cosine, with no bias. In CE(x) the cosines outside the current task are set to 0, and
in CE(D) those after the current task. h̄ is an image's eval-mode feature when it was stored. A cluster's anchor is the
mean of its images' unit-length features, and W holds the products of one task's anchors; W̄ is the same from h̄.

Inferred: the last term. The released code computes W̄ but never uses it. Here both matrices come from the images in
the draw. The clusters are those of `memory=clustered`; under another policy each class is one, a simplification.

Departure: the paper's setting is task-IL, and its CE(D) sets to 0 the cosines after the row's own task. An old image
then never competes with a newer class, which class-IL needs. `replay_up_to=own_task` is the released loss.
"""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.memory.clustered import Clustered
from cl_sweeps.settings import Positive
from cl_sweeps.strategies.readouts.cosine_head import CosineHead
from cl_sweeps.strategies.shared.slot_table import new_slots
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


def distance_loss(features: Tensor, stored: Tensor, clusters: Tensor, tasks: Tensor) -> Tensor:
    """Every row stands for its cluster, with a share of its weight, so that no shape depends on the draw."""
    same_cluster, same_task = ((ids[:, None] == ids).float() for ids in (clusters, tasks))
    share = 1 / same_cluster.sum(dim=1)
    now, then = (share[:, None] * (same_cluster @ F.normalize(rows)) for rows in (features, stored))
    share = share / (same_task @ share)  # sums to 1 over each task
    return share @ (same_task * (now @ now.T - then @ then.T).square()) @ share / share.sum()


class CentroidDistances(Strategy):
    capturable = True
    needs = Needs(
        disjoint_tasks=True,
        new_classes="it trains only the cosines of the classes that are new in a task",
        task_end_memory="it stores each image's feature when its task ends",
    )
    stored: Tensor  # by slot: h̄, a number for the image's cluster, and the end of its task's columns
    clusters: Tensor
    stops: Tensor

    def __init__(
        self, weight: float, feature_weight: float, scale: Positive, replay_up_to: Literal["current_task", "own_task"]
    ) -> None:
        super().__init__()
        self.weight = weight
        self.feature_weight = feature_weight
        self.scale = scale
        self.replay_up_to = replay_up_to

    def extend_network(self, learner: Learner) -> None:
        learner.network.head = CosineHead(learner.network.features, learner.network.classes, self.scale)

    def build(self, learner: Learner) -> None:
        self.register_buffer("stored", torch.zeros(learner.memory.slots, learner.network.features))
        for name in ("clusters", "stops"):
            self.register_buffer(name, torch.zeros(learner.memory.slots, dtype=torch.int64))

    def plan(self, plan: Plan) -> None:
        plan.draw("replay")

    def terms(self, learner: Learner) -> dict[str, Term]:
        terms = {"ce": Term(self.stream_loss, replaces=True)}
        if learner.task.number > 1:
            terms["replay_ce"] = Term(self.replay_loss)
            terms["features"] = Term(self.feature_loss, self.feature_weight)
            terms["distances"] = Term(self.distance_loss, self.weight)
        return terms

    def stream_loss(self, step: Step) -> Tensor:
        output, current = step.forward(), step.task.current
        logits = F.pad(output.logits[:, current], (current.start, step.network.classes - current.stop))
        return F.cross_entropy(logits, output.labels)

    def replay_loss(self, step: Step) -> Tensor:
        output = step.forward("replay")
        stop = self.stops[step["replay.slot"], None] if self.replay_up_to == "own_task" else step.task.seen.stop
        known = torch.arange(step.network.classes, device=self.stops.device) < stop
        return F.cross_entropy(output.logits * known, output.labels)

    def feature_loss(self, step: Step) -> Tensor:
        return F.l1_loss(step.forward("replay").features, self.stored[step["replay.slot"]])

    def distance_loss(self, step: Step) -> Tensor:
        features, slots = step.forward("replay").features, step["replay.slot"]
        return distance_loss(features, self.stored[slots], self.clusters[slots], self.stops[slots])

    def end_task(self, learner: Learner) -> None:
        memory, slots = learner.memory, new_slots(learner)
        items = memory.indices[slots]
        within_class = memory.clusters[slots] if isinstance(memory, Clustered) else np.zeros_like(slots)
        clusters = within_class * learner.network.classes + memory.labels[items]
        self.stored[slots] = learner.features(items)
        self.clusters[slots] = torch.from_numpy(clusters).to(learner.device)
        self.stops[slots] = learner.task.current.stop
