"""Continual-learning and calibration metrics. Accuracies and ECE are in percent."""

from collections.abc import Sequence
from typing import Any

import numpy as np

BINS = 15

Matrix = Sequence[Sequence[float]]


def final_accuracy(matrix: Matrix) -> float:
    return float(np.mean(matrix[-1]))


def forgetting(matrix: Matrix) -> float | None:
    """Mean drop of each earlier task from its best accuracy, the last row included. Undefined for one row."""
    drops = [max(row[task] for row in matrix[task:]) - matrix[-1][task] for task in range(len(matrix) - 1)]
    return float(np.mean(drops)) if drops else None


def backward_transfer(matrix: Matrix) -> float | None:
    """Mean change of each earlier task since it was learnt. Undefined for one row."""
    changes = [matrix[-1][task] - matrix[task][task] for task in range(len(matrix) - 1)]
    return float(np.mean(changes)) if changes else None


def reliability(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """(3, BINS): the count, summed confidence and number of hits in each bin (lo, hi]."""
    bins = np.searchsorted(np.arange(1, BINS) / BINS, confidence, side="left")
    return np.stack([np.bincount(bins, weights, BINS) for weights in (None, confidence, correct)])


def ece(confidence: np.ndarray, correct: np.ndarray) -> float:
    _, confidences, hits = reliability(confidence, correct)
    return float(100 * np.abs(confidences - hits).sum() / len(confidence))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def score(
    logits: np.ndarray,
    labels: np.ndarray,
    test_sets: Sequence[slice],
    blocks: Sequence[slice],
    members: Sequence[np.ndarray] | None = None,
) -> dict[str, Any]:
    """Score one evaluation. `test_sets` are the classes of each set scored so far, `blocks` every task's own columns.

    `members` are each set's rows. By default a set has all the rows of its classes.
    """
    log_probabilities = log_softmax(logits)
    probabilities = np.exp(log_probabilities)
    confidence = probabilities.max(axis=1)
    correct = logits.argmax(axis=1) == labels
    true_class = np.arange(len(labels)), labels
    if members is None:
        members = [(labels >= classes.start) & (labels < classes.stop) for classes in test_sets]
    within_task = [
        logits[rows, classes].argmax(axis=1) + classes.start == labels[rows]
        for rows, classes in zip(members, test_sets, strict=True)
    ]
    disjoint = list(test_sets) == list(blocks[: len(test_sets)])
    counts, confidences, hits = reliability(confidence, correct)
    class_share = probabilities.mean(axis=0)
    test_counts = np.bincount(labels, minlength=max(classes.stop for classes in test_sets))
    tested = test_counts > 0
    recalls = np.bincount(labels, correct, len(test_counts))[tested] / test_counts[tested]
    return {
        "accuracies": [float(100 * correct[rows].mean()) for rows in members],
        "task_il_accuracies": [float(100 * found.mean()) for found in within_task] if disjoint else None,
        "seen_accuracy": float(100 * correct.mean()),
        "balanced_accuracy": float(100 * recalls.mean()),
        "test_counts": test_counts.tolist(),
        "ece": float(np.mean([ece(confidence[rows], correct[rows]) for rows in members])),
        "ece_pooled": ece(confidence, correct),
        "nll": float(-log_probabilities[true_class].mean()),
        "brier": float(((probabilities**2).sum(axis=1) - 2 * probabilities[true_class] + 1).mean()),
        "task_share": [float(class_share[columns].sum()) for columns in blocks],
        "reliability": {
            "count": counts.astype(int).tolist(),
            "confidence": (confidences / counts.clip(min=1)).tolist(),
            "accuracy": (hits / counts.clip(min=1)).tolist(),
        },
    }


def summarise(scores: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The metrics of a run so far, from its `score` after each task."""
    matrix = [row["accuracies"] for row in scores]
    task_il = [row["task_il_accuracies"] for row in scores]
    has_task_il = all(row is not None for row in task_il)
    return {
        "accuracy_matrix": matrix,
        "task_il_matrix": task_il if has_task_il else None,
        "final_accuracy": final_accuracy(matrix),
        "task_il_accuracy": final_accuracy(task_il) if has_task_il else None,
        "forgetting": forgetting(matrix),
        "backward_transfer": backward_transfer(matrix),
        **{name: value for name, value in scores[-1].items() if not name.endswith("accuracies")},
    }


def scalars(summary: dict[str, Any]) -> dict[str, float]:
    """A summary as flat numbers, for a history row."""
    flat = {name: value for name, value in summary.items() if isinstance(value, float)}
    flat["accuracy"] = flat.pop("final_accuracy")
    flat |= {f"accuracy_task_{i + 1}": value for i, value in enumerate(summary["accuracy_matrix"][-1])}
    return flat | {f"share_task_{i + 1}": value for i, value in enumerate(summary["task_share"])}
