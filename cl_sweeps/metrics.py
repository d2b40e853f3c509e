"""Continual-learning and calibration metrics. Accuracies and ECE are in percent. docs/metrics.md defines them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

BINS = 15
TOP = 5
CHUNK = 2**16  # logits that are worked on at once, so that they stay in the processor's cache
CURVE_POINTS = 300  # about as many of a run's evaluations as a figure can show

Matrix = Sequence[Sequence[float]]
Point = Mapping[str, Any]  # one evaluation during training, as in `Progress.curves`


# The accuracy matrix


def final_accuracy(matrix: Matrix) -> float:
    return float(np.mean(matrix[-1]))


def earlier_tasks(matrix: Matrix) -> range:
    """The columns of the tasks before the last. There are none unless each task added a test set of its own."""
    triangular = all(len(row) == number for number, row in enumerate(matrix, start=1))
    return range(len(matrix) - 1 if triangular else 0)


def drops(matrix: Matrix) -> list[float]:
    """Each earlier task's drop from its best accuracy, the last row included."""
    return [max(row[task] for row in matrix[task:]) - matrix[-1][task] for task in earlier_tasks(matrix)]


def mean_if_any(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None


def forgetting(matrix: Matrix) -> float | None:
    return mean_if_any(drops(matrix))


def backward_transfer(matrix: Matrix) -> float | None:
    """Mean change of each earlier task since it was learnt."""
    return mean_if_any([matrix[-1][task] - matrix[task][task] for task in earlier_tasks(matrix)])


def forward_transfer(before: Sequence[float], untrained: Sequence[float]) -> float | None:
    """Mean gain over the untrained network on a domain, just before its task. `before` starts at the second domain."""
    return mean_if_any([trained - start for trained, start in zip(before, untrained[1:], strict=True)])


def average_incremental_accuracy(seen_accuracies: Sequence[float]) -> float | None:
    """From the accuracy on all the images seen, after each task. One task has no increments."""
    return fmean(seen_accuracies) if len(seen_accuracies) > 1 else None


# Evaluations during training


def by_task(points: Sequence[Point]) -> list[list[Point]]:
    return [list(group) for _, group in groupby(points, lambda point: point["task"])]


def has_earlier_tasks(points: Sequence[Point]) -> bool:
    return bool(earlier_tasks([task[-1]["accuracies"] for task in by_task(points)]))


def anytime_accuracy(points: Sequence[Point]) -> float | None:
    """Over the evenly spaced evaluations. Those added at the ends of tasks would give the ends extra weight."""
    return mean_if_any([fmean(point["accuracies"]) for point in points if point["regular"]])


def stability(points: Sequence[Point]) -> dict[str, float]:
    """min-ACC and WC-ACC (De Lange et al., arXiv 2205.13452), and the depth of the fall after a change of task.

    Each task's last point is at its last step. Empty if no task's own test set is followed through a later task.
    """
    if not has_earlier_tasks(points):
        return {}
    tasks = [np.array([point["accuracies"] for point in task]) for task in by_task(points)]  # (points, sets so far)
    lows = [task.min(axis=0) for task in tasks]
    least = [min(low[earlier] for low in lows[earlier + 1 :]) for earlier in range(len(tasks) - 1)]
    falls = [ended[-1].mean() - following[:, :-1].mean(axis=1).min() for ended, following in pairwise(tasks)]
    return {
        "min_accuracy": fmean(least),
        "worst_case_accuracy": fmean([*least, tasks[-1][-1, -1]]),
        "stability_gap": fmean(max(fall, 0) for fall in falls),
    }


def thinned(points: Sequence[Point]) -> dict[str, Any]:
    """The curve for a figure. Where neighbours are merged, the earlier tasks keep their lowest, so that a dip shows."""
    tasks = by_task(points)
    merged: list[list[Point]] = []
    for task in tasks:
        width = 1 + (len(task) - 1) * len(tasks) // CURVE_POINTS
        inner = task[:-1]
        merged += [*(inner[start : start + width] for start in range(0, len(inner), width)), task[-1:]]

    def lowest_earlier(group: list[Point]) -> float | None:
        return min((fmean(earlier) for point in group if (earlier := point["accuracies"][:-1])), default=None)

    return {
        "step": [group[0]["step"] for group in merged],
        "task": [group[0]["task"] for group in merged],
        "accuracy": [fmean(fmean(point["accuracies"]) for point in group) for group in merged],
        "earlier_accuracy": list(map(lowest_earlier, merged)) if has_earlier_tasks(points) else None,
        "images": list(points[-1]["sizes"]),
    }


# One evaluation


def reliability(confidence: np.ndarray, correct: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """(3, sets, BINS): the count, summed confidence and number of hits in each bin (lo, hi].

    The images are those of one set after another, and `sizes` says how many each has.
    """
    edges = np.arange(1, BINS)[:, None] / BINS
    bins = (confidence > edges).sum(axis=0, dtype=np.uint8)  # quicker than a search
    places = bins + np.repeat(BINS * np.arange(len(sizes)), sizes)
    sums = [np.bincount(places, weights, BINS * len(sizes)) for weights in (None, confidence, correct)]
    return np.stack(sums).reshape(3, -1, BINS)


def ece(confidence: np.ndarray, correct: np.ndarray) -> float:
    return calibration_error(reliability(confidence, correct, [len(correct)]))


def calibration_error(bins: np.ndarray) -> float:
    """The mean over the sets."""
    counts, confidences, hits = bins
    return float(np.mean(100 * np.abs(confidences - hits).sum(axis=1) / counts.sum(axis=1)))


def percent_true(values: np.ndarray) -> float:
    return float(100 * (np.count_nonzero(values) / len(values)))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def chunks(logits: np.ndarray, labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few images at a time, as (classes, images): NumPy is slow to reduce a short last axis."""
    size = max(64, CHUNK // logits.shape[1])
    for start in range(0, len(labels), size):
        yield np.ascontiguousarray(logits[start : start + size].T), labels[start : start + size]


def ranks(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How many outputs come before each image's own class. Of two equal ones the first does, as in `argmax`."""
    outputs = np.arange(logits.shape[1], dtype=np.int32)[:, None]
    found = []
    for columns, own in chunks(logits, labels):
        true = columns[own, np.arange(len(own))]
        ahead = columns > true
        if np.count_nonzero(equal := columns == true) > len(own):
            ahead |= equal & (outputs < own)
        found.append(ahead.sum(axis=0, dtype=np.int32))
    return np.concatenate(found)


def class_scores(rank: np.ndarray, labels: np.ndarray, classes: int) -> dict[str, Any]:
    """The scores that take no account of tasks. `classes` have been seen, of which some may have no image here."""
    counts = np.bincount(labels, minlength=classes)
    hits = np.bincount(labels, rank == 0, classes)
    tested = counts > 0
    recalls = hits / counts.clip(min=1)
    return {
        "seen_accuracy": float(100 * (rank == 0).mean()),
        "balanced_accuracy": float(100 * recalls[tested].mean()),
        "top5_accuracy": float(100 * (rank < TOP).mean()) if classes > TOP else None,
        "test_counts": counts.tolist(),
        "class_accuracies": [
            100 * recall if has else None for recall, has in zip(recalls.tolist(), tested, strict=True)
        ],
    }


def confusion(logits: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Counts of images, by the group of their class and then of their prediction. `groups` has each output's."""
    size = int(groups.max()) + 1
    return np.bincount(groups[labels] * size + groups[logits.argmax(axis=1)], minlength=size**2).reshape(size, size)


class Softmax(NamedTuple):
    confidence: np.ndarray  # of each image
    nll: float
    brier: float
    class_share: np.ndarray  # each output's mean probability


def softmax_scores(logits: np.ndarray, labels: np.ndarray) -> Softmax:
    confidences, nll, brier, class_share = [], 0.0, 0.0, np.zeros(logits.shape[1])
    for columns, own in chunks(logits, labels):
        shifted = np.subtract(columns, columns.max(axis=0), dtype=np.float64)
        true = shifted[own, np.arange(len(own))]
        odds = np.exp(shifted, out=shifted)  # probabilities, relative to the highest
        log_total = np.log(odds.sum(axis=0))
        confidence = np.exp(-log_total)
        confidences.append(confidence)
        nll += (log_total - true).sum()
        brier += (np.einsum("ci,ci->i", odds, odds) * confidence**2 - 2 * np.exp(true - log_total) + 1).sum()
        class_share += np.einsum("ci,i->c", odds, confidence)
    count = len(labels)
    return Softmax(np.concatenate(confidences), float(nll / count), float(brier / count), class_share / count)


def has_own_outputs(test_sets: Sequence[slice], blocks: Sequence[slice]) -> bool:
    """Whether each set has the classes of one task. Those of a continued run start at a later task."""
    return any(list(test_sets) == list(blocks[first : first + len(test_sets)]) for first in range(len(blocks)))


def score(
    logits: np.ndarray,
    labels: np.ndarray,
    test_sets: Sequence[slice],
    blocks: Sequence[slice],
    members: Sequence[np.ndarray] | None = None,
) -> dict[str, Any]:
    """Score one evaluation. `test_sets` are the classes of each set scored so far, `blocks` every task's own columns.

    A domain stream has no blocks. `members` are each set's rows. By default a set has all the rows of its classes.
    """
    rank = ranks(logits, labels)
    correct = rank == 0
    confidence, nll, brier, class_share = softmax_scores(logits, labels)
    if members is None:
        members = [np.flatnonzero((labels >= classes.start) & (labels < classes.stop)) for classes in test_sets]
    task_il = None
    if has_own_outputs(test_sets, blocks):
        task_il = [
            percent_true(logits[rows, classes].argmax(axis=1) + classes.start == labels[rows])
            for rows, classes in zip(members, test_sets, strict=True)
        ]
    in_sets = np.concatenate(members)
    by_set = reliability(confidence[in_sets], correct[in_sets], [len(rows) for rows in members])
    pooled = reliability(confidence, correct, [len(correct)])
    counts, confidences, hits = pooled[:, 0]
    return {
        "accuracies": [percent_true(correct[rows]) for rows in members],
        "task_il_accuracies": task_il,
        **class_scores(rank, labels, max(classes.stop for classes in test_sets)),
        "ece": calibration_error(by_set),
        "ece_pooled": calibration_error(pooled),
        "nll": nll,
        "brier": brier,
        "task_share": [float(class_share[columns].sum()) for columns in blocks],
        "reliability": {
            "count": counts.astype(int).tolist(),
            "confidence": (confidences / counts.clip(min=1)).tolist(),
            "accuracy": (hits / counts.clip(min=1)).tolist(),
        },
    }


# A run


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
        "average_incremental_accuracy": average_incremental_accuracy([row["seen_accuracy"] for row in scores]),
        **{name: value for name, value in scores[-1].items() if name not in ("accuracies", "task_il_accuracies")},
    }


def scalars(summary: dict[str, Any]) -> dict[str, float]:
    """A summary as flat numbers, for a history row."""
    flat = {name: value for name, value in summary.items() if isinstance(value, float)}
    flat["accuracy"] = flat.pop("final_accuracy")
    flat |= {f"accuracy_task_{i + 1}": value for i, value in enumerate(summary["accuracy_matrix"][-1])}
    return flat | {f"share_task_{i + 1}": value for i, value in enumerate(summary["task_share"])}
