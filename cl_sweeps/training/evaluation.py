"""Score held-out images: each once, under every readout."""

import copy
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_sweeps import metrics
from cl_sweeps.backbones.network import modes_kept
from cl_sweeps.errors import TrainingError
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.row import STREAM
from cl_sweeps.training.step import Step, autocast

Readout = Callable[[Step], Tensor]


def linear_readout(step: Step) -> Tensor:
    return step.forward().logits


@dataclass(frozen=True)
class Evaluation:
    """The held-out images of the tasks so far."""

    indices: np.ndarray
    labels: np.ndarray
    features: Tensor  # of the live network
    logits: dict[str, np.ndarray]  # by readout


@torch.no_grad()
def evaluate(learner: Learner, readouts: dict[str, Readout], split: str) -> Evaluation:
    indices = learner.task.held_out(split)
    with learner.reading_any_image():
        steps = learner.steps_over(indices)
    unlabelled = copy.copy(learner.bank)  # a readout must predict without the answers, as a loaded model does
    unlabelled.labels = torch.zeros_like(unlabelled.labels)
    features, parts = [], defaultdict(list)
    with modes_kept(learner), autocast(learner.device, mixed=learner.mixed, enabled=False):
        learner.eval()
        for step in steps:
            step.bank = unlabelled
            features.append(step.forward().features.clone())
            expected = len(step[f"{STREAM}.index"]), learner.network.classes
            for name, readout in readouts.items():
                scores = readout(step)
                if not isinstance(scores, Tensor) or scores.shape != expected:
                    found = tuple(scores.shape) if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
                    raise TrainingError(f"the {name} readout must score all classes, in shape {expected}, not {found}")
                parts[name].append(scores.clone())  # a later readout may change the shared pass in place
    logits = {name: torch.cat(scores).float().cpu().numpy() for name, scores in parts.items()}
    for name, values in logits.items():
        if not np.isfinite(values).all():
            raise TrainingError(f"the {name} readout is not finite in task {learner.task.number}. Lower lr= or lambda=")
    return Evaluation(indices, learner.scenario.labels[indices], torch.cat(features), logits)


def score(learner: Learner, evaluation: Evaluation, split: str) -> dict[str, dict[str, Any]]:
    """Each readout's metrics."""
    test_sets = learner.task.test_sets
    classes = [test_set.classes for test_set in test_sets]
    members = [np.searchsorted(evaluation.indices, test_set.images[split]) for test_set in test_sets]
    return {
        name: metrics.score(logits, evaluation.labels, classes, learner.scenario.blocks, members)
        for name, logits in evaluation.logits.items()
    }
