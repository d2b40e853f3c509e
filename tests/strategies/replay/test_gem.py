"""GEM and A-GEM."""

from itertools import product

import numpy as np
import pytest
import torch
from helpers import learner_inside, planned_step, same_state, train
from plain import applied_gradient, assert_near, plain_gradient

from cl_sweeps.strategies.replay import agem, gem


def plain_gem(gradient, rows, margin):
    """Try every choice of the bounds that hold with equality, and keep the best feasible point."""
    gradient, rows = gradient.double().numpy(), rows.double().numpy()
    if (rows @ gradient >= 0).all():
        return torch.from_numpy(gradient)
    square, linear = rows @ rows.T + 1e-3 * np.eye(len(rows)), rows @ gradient
    feasible = []
    for free in map(np.array, product([False, True], repeat=len(rows))):
        v = np.full(len(rows), float(margin))
        v[free] = np.linalg.solve(square[free][:, free], -linear[free] - square[free][:, ~free] @ v[~free])
        if (v >= margin).all():
            feasible.append(v)
    return torch.from_numpy(gradient + rows.T @ min(feasible, key=lambda v: v @ square @ v / 2 + linear @ v))


@pytest.mark.parametrize("margin", [0, 0.5])
def test_gem_solves_its_quadratic_programme(margin, monkeypatch):
    monkeypatch.setattr(gem, "COLUMNS", 5)
    torch.manual_seed(0)
    changed = []
    for count in [1, 2, 3, 4] * 8:
        gradient, rows = 3 * torch.randn(12), torch.randn(count, 12)
        rows[-1] = rows[0] if count == 4 else rows[-1]
        found = gem.project(gradient, rows, margin)
        assert_near(found, plain_gem(gradient, rows, margin))
        changed.append(not torch.equal(found, gradient))
    assert any(changed) and not all(changed)


def test_a_gem_step_is_constrained_by_all_stored_images_of_each_task(tiny):
    learner = learner_inside(3, *tiny, "precision=fp32", "method=gem")
    step = planned_step(learner)
    for number in (1, 2):
        stored = set(learner.memory.items) & set(learner.scenario.tasks[number - 1].train)
        assert len(stored) == 6 and set(step[f"task{number}.index"].tolist()) == stored
    gradient, *rows = (plain_gradient(learner.network, step.batch(name)) for name in ("stream", "task1", "task2"))
    assert (torch.stack(rows) @ gradient < 0).any()
    assert_near(applied_gradient(learner), plain_gem(gradient, torch.stack(rows), 0.5))


def test_an_agem_step_removes_the_conflicting_part(tiny):
    learner = learner_inside(3, *tiny, "precision=fp32", "method=agem")
    step = planned_step(learner)
    g, r = (plain_gradient(learner.network, step.batch(name)) for name in ("stream", "reference"))
    assert g @ r < 0
    assert_near(applied_gradient(learner), g - (g @ r) / (r @ r) * r)


@pytest.mark.parametrize("reference", [[1.0, 0.0], [0.0, 0.0]])
def test_agem_keeps_a_gradient_that_does_not_conflict(reference):
    assert agem.project(torch.tensor([2.0, -3.0]), torch.tensor(reference)).tolist() == [2, -3]


@pytest.mark.parametrize("method", ["gem", "agem"])
def test_with_no_memory_it_is_fine_tuning(tiny, method):
    empty, plain = train(*tiny, f"method={method}", "buffer=0"), train(*tiny, "method=finetune")
    assert same_state(empty.learner.network, plain.learner.network)
