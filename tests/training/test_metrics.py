"""Each score against a plain loop that follows its definition."""

import math
from statistics import fmean

import numpy as np
import pytest

from cl_sweeps import metrics


def test_balanced_accuracy_shows_a_class_that_is_never_predicted():
    labels = np.repeat([0, 1], [95, 5])
    logits = np.tile([1.0, 0.0, 0.0], (100, 1))
    scores = metrics.score(logits, labels, [slice(0, 2)], [slice(0, 2), slice(2, 3)])
    assert scores["seen_accuracy"] == pytest.approx(95)
    assert scores["balanced_accuracy"] == pytest.approx(50)
    assert scores["test_counts"] == [95, 5]


def evaluation(classes, outputs, seed=0, images=300):
    """Whole-number logits, so that many are tied."""
    random = np.random.default_rng(seed)
    labels = random.choice(classes, images, p=random.dirichlet(np.full(len(classes), 5)))
    logits = random.integers(0, 4, (images, outputs)).astype(np.float32)
    logits[np.arange(images), labels] += random.integers(0, 3, images)
    return logits, labels


def in_order(row):
    """The outputs from the highest down; of equal ones, the first first."""
    return sorted(range(len(row)), key=lambda output: -row[output])


def percent_right(logits, labels, top=1):
    return 100 * fmean(label in in_order(row)[:top] for row, label in zip(logits, labels, strict=True))


def test_the_scores_of_one_evaluation_follow_their_definitions(monkeypatch):
    monkeypatch.setattr(metrics, "CHUNK", 1)  # several chunks, and a short one
    present = [0, 1, 2, 4, 5, 6, 7]
    logits, labels = evaluation(present, outputs=10)
    blocks = [slice(0, 6), slice(6, 9), slice(9, 10)]
    scores = metrics.score(logits, labels, blocks[:2], blocks)

    recalls = {label: percent_right(logits[labels == label], labels[labels == label]) for label in present}
    assert scores["class_accuracies"] == pytest.approx([recalls.get(label) for label in range(9)])
    assert scores["balanced_accuracy"] == pytest.approx(fmean(recalls.values()))
    assert scores["seen_accuracy"] == pytest.approx(percent_right(logits, labels))
    assert scores["top5_accuracy"] == pytest.approx(percent_right(logits, labels, top=5))

    softmax = [[math.exp(value) / sum(map(math.exp, row)) for value in row] for row in logits.tolist()]
    rows = list(zip(softmax, labels, strict=True))
    assert scores["nll"] == pytest.approx(fmean(-math.log(row[label]) for row, label in rows))
    squares = [sum((value - (output == label)) ** 2 for output, value in enumerate(row)) for row, label in rows]
    assert scores["brier"] == pytest.approx(fmean(squares))
    assert scores["task_share"] == pytest.approx([fmean(sum(row[block]) for row in softmax) for block in blocks])


def test_ece_is_the_mean_over_sets_even_if_they_share_images():
    logits, labels = evaluation([0, 1, 2], outputs=3)
    members = [np.arange(len(labels)), np.arange(0, len(labels), 3)]
    classes = [slice(0, 3)]
    alone = [metrics.score(logits[rows], labels[rows], classes, [])["ece_pooled"] for rows in members]
    assert metrics.score(logits, labels, 2 * classes, [], members)["ece"] == pytest.approx(fmean(alone))
    assert alone[0] != pytest.approx(alone[1])


@pytest.mark.parametrize(("seen", "expected"), [(5, None), (6, 500 / 6)])
def test_top5_needs_over_five_classes_and_gives_a_tie_no_credit(seen, expected):
    scores = metrics.score(np.zeros((seen, 10), np.float32), np.arange(seen), [slice(0, seen)], [])
    assert scores["top5_accuracy"] == pytest.approx(expected)


def test_confusion_counts_each_image_by_the_groups_of_its_class_and_its_prediction():
    logits, labels = evaluation(range(10), outputs=10)
    groups, expected = np.arange(10) // 4, np.zeros((3, 3))
    for row, label in zip(logits, labels, strict=True):
        expected[groups[label], groups[in_order(row)[0]]] += 1
    assert np.array_equal(metrics.confusion(logits, labels, groups), expected)


def test_average_incremental_accuracy_weighs_a_large_first_task_by_its_images():
    blocks = [slice(0, 8), slice(8, 9), slice(9, 10)]
    evaluations = [evaluation(range(block.stop), outputs=10, seed=block.stop) for block in blocks]
    scores = [metrics.score(*found, blocks[: task + 1], blocks) for task, found in enumerate(evaluations)]
    summary = metrics.summarise(scores)
    expected = fmean(percent_right(*found) for found in evaluations)
    assert summary["average_incremental_accuracy"] == pytest.approx(expected)
    assert fmean(map(fmean, summary["accuracy_matrix"])) != pytest.approx(expected, abs=0.1)
    assert metrics.summarise(scores[:1])["average_incremental_accuracy"] is None


def test_forward_transfer_leaves_out_the_first_domain():
    assert metrics.forward_transfer(before=[30, 50], untrained=[99, 10, 12]) == pytest.approx((20 + 38) / 2)


@pytest.mark.parametrize("matrix", [[[1.0, 2.0]], [[9.0], [5.0], [1.0]], [[9.0, 8.0], [1.0, 2.0]]])
def test_a_matrix_without_a_column_for_each_task_has_no_forgetting(matrix):
    assert metrics.forgetting(matrix) is None and metrics.backward_transfer(matrix) is None


def test_task_il_accuracy_needs_sets_with_outputs_of_their_own():
    logits, labels = evaluation(range(2, 6), outputs=6)
    blocks = [slice(0, 2), slice(2, 4), slice(4, 6)]
    continued = metrics.score(logits, labels, blocks[1:], blocks)
    last = labels >= 4
    assert continued["task_il_accuracies"][1] == pytest.approx(percent_right(logits[last, 4:], labels[last] - 4))
    domain = metrics.score(logits, labels, [slice(0, 6)], [])
    assert (domain["task_il_accuracies"], domain["task_share"]) == (None, [])


def points_of(*tasks):
    rows = [(task, row) for task, found in enumerate(tasks, start=1) for row in found]
    return [
        {"step": step, "task": task, "accuracies": list(row), "sizes": [10] * len(row), "regular": True}
        for step, (task, row) in enumerate(rows, start=1)
    ]


def test_the_worked_case():
    points = points_of([[90]], [[40, 50], [70, 85], [80, 95]])
    points[0]["regular"] = False
    assert metrics.stability(points) == {"min_accuracy": 40, "worst_case_accuracy": 67.5, "stability_gap": 50}
    assert metrics.anytime_accuracy(points) == 70
    assert metrics.final_accuracy([points[-1]["accuracies"]]) == 87.5


def test_the_scores_of_a_curve_follow_their_definitions():
    random = np.random.default_rng(0)
    points = points_of(*(random.uniform(0, 100, (count, sets)) for sets, count in enumerate([3, 5, 1, 4], start=1)))
    least = [min(point["accuracies"][task - 1] for point in points if point["task"] > task) for task in (1, 2, 3)]
    falls = []
    for task in (1, 2, 3):
        ended = [fmean(point["accuracies"]) for point in points if point["task"] == task][-1]
        during = [fmean(point["accuracies"][:task]) for point in points if point["task"] == task + 1]
        falls.append(ended - min(ended, *during))
    now = points[-1]["accuracies"]
    found = metrics.stability(points)
    assert found["min_accuracy"] == pytest.approx(fmean(least))
    assert found["worst_case_accuracy"] == pytest.approx(now[-1] / 4 + (1 - 1 / 4) * fmean(least))
    assert found["worst_case_accuracy"] <= fmean(now)
    assert found["stability_gap"] == pytest.approx(fmean(falls))
    assert metrics.anytime_accuracy(points) == pytest.approx(fmean(fmean(point["accuracies"]) for point in points))


@pytest.mark.parametrize("tasks", [([[1, 2], [3, 4]],), ([[1, 2]], [[3, 4]]), ([[9]], [[5]])])
def test_joint_training_and_other_test_domains_have_no_stability_scores(tasks):
    points = points_of(*tasks)
    assert metrics.stability(points) == {}
    assert metrics.thinned(points)["earlier_accuracy"] is None


def test_a_thinned_curve_keeps_a_dip_of_one_step_and_each_tasks_end():
    second = np.full((5000, 2), 80.0)
    second[7, 0] = 11
    curve = metrics.thinned(points_of(np.full((5000, 1), 90.0), second))
    assert len(curve["step"]) <= 1.1 * metrics.CURVE_POINTS and {5000, 10_000} <= set(curve["step"])
    assert min(value for value in curve["earlier_accuracy"] if value is not None) == 11
    assert metrics.thinned(points_of([[1], [2]], [[3, 5]]))["accuracy"] == [1, 2, 4]
