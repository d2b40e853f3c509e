"""Score held-out images: each once, under every readout."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cl_sweeps import metrics
from cl_sweeps.backbones.network import modes_kept
from cl_sweeps.errors import Diverged, TrainingError
from cl_sweeps.training.learner import Learner, evaluation_batch_size
from cl_sweeps.training.row import STREAM
from cl_sweeps.training.step import Step, autocast

Readout = Callable[[Step], Tensor]

LARGE_BATCH = 512


def linear_readout(step: Step) -> Tensor:
    return step.forward().logits


@dataclass(frozen=True)
class Evaluation:
    """The held-out images of the tasks so far."""

    indices: np.ndarray
    labels: np.ndarray
    features: Tensor  # of the live network. They are kept only for a strategy's `measure`
    logits: dict[str, np.ndarray]  # by readout

    def accuracies(self, readout: str, sets: list[np.ndarray]) -> list[float]:
        """In percent, for each of these sets of its images."""
        correct = self.logits[readout].argmax(axis=1) == self.labels
        return [float(100 * correct[np.searchsorted(self.indices, images)].mean()) for images in sets]


def large_batch_size(learner: Learner) -> int:
    """A network without convolutions has small activations, and in small batches most of its time goes to Python."""
    usual = evaluation_batch_size(learner.network, learner.shape, learner.device)
    if learner.network.input_pixels or any(isinstance(layer, nn.Conv2d) for layer in learner.network.modules()):
        return usual
    return max(usual, min(8 * usual, LARGE_BATCH))


@torch.no_grad()
def evaluate(
    learner: Learner,
    readouts: dict[str, Readout],
    indices: np.ndarray,
    *,
    keep_features: bool = False,
    large_batches: bool = False,
) -> Evaluation:
    """`indices` are in ascending order. The batch size can change the last bit of a logit.

    So `large_batches` are for evaluations whose number grows faster than the training: those between steps, and those
    of a domain stream, where each task adds a whole test set.
    """
    size = large_batch_size(learner) if large_batches or learner.scenario.domains else None
    with learner.reading_any_image():
        steps = learner.steps_over(indices, batch_size=size)
    unlabelled = copy.copy(learner.bank)  # a readout must predict without the answers, as a loaded model does
    unlabelled.labels = learner.labels.new_zeros(1).expand_as(learner.labels)
    # Each batch's results are copied into place. Kept in pieces, they would fragment the heap between its activations.
    network = learner.network
    features = learner.lr.new_empty(len(indices) if keep_features else 0, network.features)
    scores = {name: learner.lr.new_empty(len(indices), network.classes) for name in readouts}
    rows = slice(0, 0)
    with modes_kept(learner), autocast(learner.device, mixed=learner.mixed, enabled=False):
        learner.eval()
        for step in steps:
            step.bank = unlabelled
            rows = slice(rows.stop, rows.stop + len(step[f"{STREAM}.index"]))
            if keep_features:
                features[rows] = step.forward().features
            for name, readout in readouts.items():
                scores[name][rows] = checked(readout(step), name, (rows.stop - rows.start, network.classes))
    logits = {name: values.cpu().numpy() for name, values in scores.items()}
    for name, values in logits.items():
        if not np.isfinite(values).all():
            raise Diverged(f"the {name} readout is not finite in task {learner.task.number}. Lower lr= or lambda=")
    return Evaluation(indices, learner.scenario.labels[indices], features, logits)


def checked(scores: Any, readout: str, expected: tuple[int, int]) -> Tensor:
    if not isinstance(scores, Tensor) or scores.shape != expected:
        found = tuple(scores.shape) if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
        raise TrainingError(f"the {readout} readout must score all classes, in shape {expected}, not {found}")
    return scores


def score(learner: Learner, evaluation: Evaluation, split: str) -> dict[str, dict[str, Any]]:
    """Each readout's metrics."""
    test_sets = learner.task.test_sets
    classes = [test_set.classes for test_set in test_sets]
    members = [np.searchsorted(evaluation.indices, test_set.images[split]) for test_set in test_sets]
    blocks = [] if learner.scenario.domains else learner.scenario.blocks  # no domain has outputs of its own
    return {
        name: metrics.score(logits, evaluation.labels, classes, blocks, members)
        for name, logits in evaluation.logits.items()
    }
