"""The classifiers on frozen features against plain loops written from their definitions, on made-up features."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from cl_sweeps import metrics
from cl_sweeps.errors import SettingError
from cl_sweeps.strategies.frozen.closed_form import Examples
from cl_sweeps.strategies.frozen.fecam import ClassCovariances
from cl_sweeps.strategies.frozen.ncm import CosineToMeans
from cl_sweeps.strategies.frozen.ridge import RanPac, Ridge, best_penalty
from cl_sweeps.strategies.frozen.slda import LinearDiscriminant
from cl_sweeps.strategies.frozen.subspaces import ClassSubspaces
from cl_sweeps.strategies.frozen.triangle import Triangle

WIDTH = 70  # two strips of a triangle
KINDS = {
    "ncm": CosineToMeans,
    "ridge": Ridge,
    "ranpac": lambda: RanPac(size=200),
    "fecam": lambda: ClassCovariances(shrinkage=1.0),
    "slda": lambda: LinearDiscriminant(shrinkage=1e-4),
    "subspaces": lambda: ClassSubspaces(rank=32, weight=0.125, shrinkage=0.1),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def examples(counts, seed=0, noise=1.0):
    """So many images of each class, shuffled. The classes are the same for every seed."""
    world, rng = np.random.default_rng(99), np.random.default_rng(seed)
    mixing, means = world.normal(size=(WIDTH, WIDTH)) / WIDTH**0.5, 0.4 * world.normal(size=(40, WIDTH))
    labels = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    features = 1 + means[labels] + noise * rng.normal(size=(len(labels), WIDTH)) @ (mixing + np.eye(WIDTH))
    return Examples(torch.from_numpy(features).float(), torch.from_numpy(labels))


def joined(tasks):
    return Examples(torch.cat([task.features for task in tasks]), torch.cat([task.labels for task in tasks]))


def built(kind, classes, width=WIDTH):
    torch.manual_seed(0)
    strategy = KINDS[kind]()
    strategy.build(SimpleNamespace(network=SimpleNamespace(classes=classes), shape=(1, 1, width)))
    return strategy


def fitted(kind, classes, *tasks):
    strategy = built(kind, classes)
    for task in tasks:
        strategy.learn(task)
    return strategy


def logits(strategy, features):
    batch, task = SimpleNamespace(inputs=features), SimpleNamespace(seen=slice(0, len(strategy.counts)))
    return strategy.logits(SimpleNamespace(batch=lambda: batch, task=task))


def plain_scores(kind, strategy, data, tests):
    """In float64, from all the images at once. A strategy gives only its random draws and its λ."""
    features, labels, tests = data.features.double().numpy(), data.labels.numpy(), tests.double().numpy()
    classes = range(labels.max() + 1)
    unit = lambda rows: rows / np.linalg.norm(rows, axis=-1, keepdims=True)  # noqa: E731
    means = np.stack([features[labels == label].mean(axis=0) for label in classes])
    if kind == "ncm":
        return unit(tests) @ unit(means).T
    if kind == "slda":
        covariance = sum(np.outer(row, row) for row in features - means[labels]) / len(labels)
        inverse = np.linalg.inv((1 - 1e-4) * covariance + 1e-4 * covariance.diagonal().mean() * np.eye(WIDTH))
        return np.stack([tests @ inverse @ mean - mean @ inverse @ mean / 2 for mean in means], axis=1)
    if kind == "fecam":
        columns = []
        for label in classes:
            rows = unit(features[labels == label])
            shrunk = np.cov(rows.T) + np.cov(rows.T).diagonal().mean() * np.eye(WIDTH)
            inverse = np.linalg.inv(shrunk / np.sqrt(np.outer(shrunk.diagonal(), shrunk.diagonal())))
            columns.append([-offset @ inverse @ offset for offset in unit(tests) - rows.mean(axis=0)])
        return np.array(columns).T
    if kind == "subspaces":
        return plain_subspace_scores(unit(features), labels, unit(tests), strategy.rank)
    if kind == "ranpac":
        features, tests = (np.maximum(rows @ strategy.projection.double().numpy(), 0) for rows in (features, tests))
    system = features.T @ features + float(strategy.penalty) * np.eye(features.shape[1])
    return tests @ np.linalg.solve(system, features.T @ np.eye(len(classes))[labels])


def plain_subspace_scores(rows, labels, tests, rank):
    members = [rows[labels == label] for label in range(labels.max() + 1)]
    scatters = [len(own) * np.cov(own.T, bias=True) for own in members]
    pooled = sum(scatters) / len(rows)
    shared = pooled + (0.1 + WIDTH / len(rows)) * pooled.diagonal().mean() * np.eye(WIDTH)
    trace = np.trace(np.linalg.solve(shared, pooled))
    noise = trace * len(rows) / (len(rows) - len(members) - trace)
    distances = []
    for own, scatter in zip(members, scatters, strict=True):
        values, vectors = np.linalg.eigh(scatter)
        leading = vectors[:, -rank:] @ np.diag(values[-rank:]) @ vectors[:, -rank:].T
        covariance = shared + 0.125 / (len(own) + 100) * leading
        constant = np.linalg.slogdet(covariance)[1] - noise / len(own)
        distances.append([offset @ np.linalg.solve(covariance, offset) + constant for offset in tests - own.mean(0)])
    return -((1 + np.array(distances) - np.min(distances, axis=0)).T ** 0.5)


def assert_same_up_to_a_shift(found, expected, tolerance):
    found, expected = (rows - rows.mean(axis=1, keepdims=True) for rows in (found.numpy(), expected))
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


@each_kind
def test_task_by_task_equals_a_plain_fit_to_all_images_even_if_classes_recur(kind):
    tasks = [examples(counts, seed) for seed, counts in enumerate([[40, 30, 1], [0, 25, 20, 50], [1, 0, 0, 0, 30]])]
    strategy, tests = fitted(kind, 5, *tasks), examples([4] * 5, seed=9).features
    tolerance = 0.01 if kind == "subspaces" else 1e-3  # a class's lesser axes are dropped after each task
    assert_same_up_to_a_shift(strategy.scores(tests, 5), plain_scores(kind, strategy, joined(tasks), tests), tolerance)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "subspaces"])
def test_left_out_scores_are_those_of_a_fit_without_the_image(kind):
    first, second = examples([60, 60]), examples([0, 20, 60], seed=1)
    strategy = fitted(kind, 3, first)
    strategy.counts += torch.bincount(second.labels)
    found = strategy.fit(second, torch.arange(5))
    for row in range(5):
        others = joined([first, second[torch.arange(len(second)) != row]])
        expected = plain_scores(kind, strategy, others, second.features[row : row + 1])
        assert_same_up_to_a_shift(found[row : row + 1], expected, 0.03)


def test_subspaces_are_exact_for_classes_that_come_once():
    tasks = [examples([90, 10]), examples([0, 0, 50, 1], seed=1)]
    strategy, tests = fitted("subspaces", 4, *tasks), examples([4] * 4, seed=9).features
    expected = plain_scores("subspaces", strategy, joined(tasks), tests)
    np.testing.assert_allclose(strategy.scores(tests, 4), expected, atol=1e-3)


@pytest.mark.parametrize("count", [50, 200])  # fewer rows than columns, and more
def test_the_penalty_is_the_one_that_a_solve_for_each_finds(count):
    data, cut = examples([count // 2] * 2), count * 4 // 5
    rows, targets = data.features.double(), F.one_hot(data.labels).double()
    errors = {}
    for penalty in [10.0**power for power in range(-8, 9)]:
        weights = torch.linalg.solve(
            rows[:cut].T @ rows[:cut] + penalty * torch.eye(WIDTH), rows[:cut].T @ targets[:cut]
        )
        errors[penalty] = F.mse_loss(rows[cut:] @ weights, targets[cut:])
    assert best_penalty(rows, targets, list(errors)) == min(errors, key=errors.get)


def test_a_task_of_one_class_keeps_the_penalty():
    before = fitted("ridge", 3, examples([50, 50]))
    assert fitted("ridge", 3, examples([50, 50]), examples([0, 0, 50])).penalty == before.penalty > 0


@pytest.mark.parametrize("kind", ["ridge", "ranpac"])
def test_the_penalty_in_use_is_recorded_even_if_no_task_could_choose(kind):
    tasks, tests = [examples([5]), examples([0, 5])], examples([3, 3], seed=9).features
    strategy = fitted(kind, 2, *tasks)
    assert_same_up_to_a_shift(strategy.scores(tests, 2), plain_scores(kind, strategy, joined(tasks), tests), 1e-3)


@each_kind
def test_probabilities_stay_calibrated_as_classes_accumulate(kind):
    strategy = built(kind, 24)
    for task in range(6):
        strategy.learn(examples([0] * 4 * task + [60] * 4, seed=task))
    tests = examples([200] * 24, seed=9)
    confidence, predicted = logits(strategy, tests.features).softmax(dim=1).max(dim=1)
    assert 0.2 < confidence.mean() < 0.995
    assert metrics.ece(confidence.numpy(), (predicted == tests.labels).numpy()) < 6


@each_kind
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_scale_of_the_features_changes_nothing(kind, scale):
    data, tests = examples([30] * 3), examples([5] * 3, seed=1).features
    scaled = fitted(kind, 3, Examples(scale * data.features, data.labels))
    expected = logits(fitted(kind, 3, data), tests).softmax(dim=1)
    torch.testing.assert_close(logits(scaled, scale * tests).softmax(dim=1), expected, atol=0.01, rtol=0)


@each_kind
@pytest.mark.parametrize("counts", [[1, 1, 1], [2, 2, 2], [1, 2, 8]])
def test_few_images_one_class_at_a_time(kind, counts):
    tasks = [examples([0] * label + [count], seed=label, noise=0.05) for label, count in enumerate(counts)]
    tests = examples([10] * 3, seed=9, noise=0.05)
    found = logits(fitted(kind, 3, *tasks), tests.features)
    assert torch.equal(found.argmax(dim=1), tests.labels)
    assert 0.5 < found.softmax(dim=1).amax(dim=1).mean() < 0.999


@each_kind
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_images_that_are_all_the_same_leave_the_classes_even(kind, value):
    data = Examples(torch.full((40, WIDTH), value), torch.arange(40) % 2)
    assert logits(fitted(kind, 2, data), data.features).softmax(dim=1).max() < 0.6


@each_kind
def test_unseen_classes_never_win_and_the_batch_does_not_matter(kind):
    strategy = fitted(kind, 4, examples([20, 0, 20]))
    tests = torch.cat([examples([2] * 4).features * factor for factor in (1, -1, 0, 1000)])
    together = logits(strategy, tests)
    assert together.isfinite().all()
    assert (together[:, [0, 2]].amin(dim=1) >= together[:, [1, 3]].amax(dim=1) + 29).all()
    torch.testing.assert_close(
        torch.cat([logits(strategy, row[None]) for row in tests]), together, atol=0.01, rtol=1e-3
    )


@each_kind
def test_state_copied_into_a_larger_classifier_goes_on_as_one_run(kind):
    first, second = examples([30, 30]), examples([10, 0, 30], seed=1)
    larger = built(kind, 3)
    for name, tensor in fitted(kind, 2, first).state_dict().items():
        larger.get_buffer(name)[tuple(map(slice, tensor.shape))] = tensor
    larger.learn(second)
    for name in larger.training_only:
        larger.get_buffer(name).fill_(torch.nan)
    expected = logits(fitted(kind, 3, first, second), second.features)
    torch.testing.assert_close(logits(larger, second.features), expected, atol=1e-3, rtol=1e-3)


def test_fecam_refuses_what_would_not_fit():
    with pytest.raises(SettingError, match=r"8\.9 GB for 1000 classes of 2048 features"):
        built("fecam", 1000, width=2048)


def test_a_triangle_solves_as_a_square_matrix_does():
    rows, vectors = torch.randn(100, 150, dtype=torch.float64), torch.randn(3, 150, dtype=torch.float64)
    gram = Triangle(150, torch.float64)
    gram.add_products(rows)
    factor = gram.cholesky(0.5)
    expected = torch.linalg.solve(rows.T @ rows + 0.5 * torch.eye(150), vectors.T).T
    torch.testing.assert_close(factor.solve_transposed_(factor.solve_(vectors)), expected)
    assert gram.cholesky(-1.0) is None
