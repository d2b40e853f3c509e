"""Score held-out images: each once, under every readout."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from cl_sweeps import metrics
from cl_sweeps.errors import TrainingError

if TYPE_CHECKING:
    from cl_sweeps.training.learner import Learner


@dataclass(frozen=True)
class Evaluation:
    """The held-out images of the classes seen so far."""

    indices: np.ndarray
    labels: np.ndarray
    features: Tensor  # of the live network
    logits: dict[str, np.ndarray]  # by readout


@torch.no_grad()
def evaluate(learner: Learner, split: str) -> Evaluation:
    scenario = learner.scenario
    indices = scenario.held_out[split]
    indices = indices[scenario.labels[indices] < learner.task.seen.stop]
    readouts = learner.readouts()
    features, parts = [], defaultdict(list)
    learner.eval()
    with learner.autocast(enabled=False):
        for step in learner.steps_over(indices):
            features.append(step.forward().features)
            for name, readout in readouts.items():
                parts[name].append(readout(step))
    learner.train()
    logits = {name: torch.cat(scores).float().cpu().numpy() for name, scores in parts.items()}
    for name, scores in logits.items():
        if not np.isfinite(scores).all():
            raise TrainingError(f"the {name} readout is not finite in task {learner.task.number}. Lower lr= or lambda=")
    return Evaluation(indices, scenario.labels[indices], torch.cat(features), logits)


def score(learner: Learner, evaluation: Evaluation) -> dict[str, dict[str, Any]]:
    """Each readout's metrics."""
    return {
        name: metrics.score(logits, evaluation.labels, learner.task.test_sets, learner.scenario.blocks)
        for name, logits in evaluation.logits.items()
    }
