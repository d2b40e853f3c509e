"""The parts of the recipe, each against a plain version."""

import numpy as np
import pytest
import torch
from helpers import learner_inside, make_learner, planned_step, same_state, train
from torch.nn import functional as F

from cl_sweeps.errors import SettingError
from cl_sweeps.strategies.readouts.cosine_head import CosineHead
from cl_sweeps.strategies.readouts.weight_average import floats
from cl_sweeps.training.evaluation import evaluate
from cl_sweeps.training.update import Update

# The parts of the recipe in releases up to 0.4.0. Stored models have them.
WITHOUT_TURNS = [
    "method=best",
    "readout=average_mean",
    "~strategies.turns",
    "strategies.average._target_=weight_average",
    "strategies.distill._target_=lwf",
    "+strategies.distill.seen_only=false",
    "+strategies.distill.warm_up=false",
]


def test_the_adjusted_loss_is_its_equation(tiny):
    learner = learner_inside(3, *tiny, *WITHOUT_TURNS, "precision=fp32", "strategies.adjust.strength=1.5")
    plans = []
    learner.strategies[0].plan = plans.append
    step = planned_step(learner)
    (plan,) = plans
    counts = np.ones(10)
    for name in plan.main:
        for row, size in zip(plan.columns[f"{name}.index"], plan.sizes[f"{name}.index"], strict=True):
            np.add.at(counts, learner.scenario.labels[row[:size]], 1)
    output = step.forward()
    odds = output.logits.detach().double().exp().numpy() * counts**1.5
    expected = -np.mean([np.log(row[label] / row.sum()) for row, label in zip(odds, output.labels, strict=True)])
    Update(learner).backward(step)
    assert step.losses["ce"].item() == pytest.approx(expected, rel=1e-5)


def test_the_main_batch_splits_the_replayed_rows(tiny):
    step = planned_step(learner_inside(2, *tiny, "method=best", "replay_size=8", "strategies.replay.strong_share=0.25"))
    assert {name: len(step.batch(name).labels) for name in step.main} == {
        "stream": 16,
        "strong_replay": 2,
        "plain_replay": 6,
    }
    assert not torch.allclose(step.batch("strong_replay").images, step.normalise(step.raw("strong_replay")))


def test_the_cosine_head_is_its_equation():
    head, features = CosineHead(5, 3, scale=8), torch.randn(4, 5)
    torch.testing.assert_close(head(features), 8 * F.cosine_similarity(features[:, None], head.weight, dim=2))


def test_the_average_weights_each_step_geometrically(tiny):
    learner = make_learner(*tiny, "method=best", "strategies.average.horizon=0.5")
    average, step = learner.strategy["average"], planned_step(learner)
    with torch.no_grad():
        for value in (1.0, 2.0, 4.0):
            for tensor in floats(learner.network):
                tensor.fill_(value)
            average.after_step(step)
    average.prepare_readouts(learner)
    keep = 1 - 1 / 3  # half of a task's six steps
    expected = np.average([1, 2, 4], weights=[keep**2, keep, 1])
    assert all(torch.allclose(tensor, torch.tensor(expected).float()) for tensor in floats(average.average))


def test_the_average_does_not_touch_training(tiny):
    short, long = (train(*tiny, *WITHOUT_TURNS, f"strategies.average.horizon={horizon}") for horizon in (0, 2))
    assert same_state(short.learner.network, long.learner.network)
    assert np.allclose(short.final["test"].logits["average"], short.final["test"].logits["linear"])
    assert not np.allclose(long.final["test"].logits["average"], long.final["test"].logits["linear"])


def test_a_task_ends_on_its_own_average_which_the_teacher_copies(tiny):
    learner = learner_inside(2, *tiny, "method=best")
    learner.begin_task()
    average, step = learner.strategy["average"], planned_step(learner)
    average.rate = 0.5
    with torch.no_grad():
        for value in (1.0, 4.0):
            for tensor in floats(learner.network):
                tensor.fill_(value)
            average.after_step(step)
    learner.end_task()
    for network in (learner.network, learner.teacher()):
        assert all(torch.allclose(tensor, torch.tensor(3.0)) for tensor in floats(network))


def test_the_adopted_average_differs_from_the_network_only_inside_a_task(tiny):
    settings = [*tiny, "method=best", "tasks=2", "strategies.average.horizon=1"]
    logits = train(*settings).final["test"].logits
    assert np.array_equal(logits["average"], logits["linear"])
    learner = learner_inside(2, *settings)
    learner.prepare_readouts()
    logits = evaluate(learner, learner.readouts(), learner.task.held_out("test")).logits
    assert not np.allclose(logits["average"], logits["linear"])


def test_the_nearest_mean_is_over_the_memorys_unit_features(tiny):
    loop = train(*tiny, "method=replay", "buffer=10", "precision=fp32")
    learner, evaluation = loop.learner, loop.final["test"]
    stored = F.normalize(learner.features(learner.memory.items))  # one image for each class
    scores = torch.from_numpy(evaluation.logits["nearest_mean"])
    with learner.reading_any_image():
        tested = F.normalize(learner.features(evaluation.indices))
    torch.testing.assert_close(scores, -torch.cdist(tested, stored).square(), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ([*WITHOUT_TURNS, "buffer=0"], "buffer"),
        ([*WITHOUT_TURNS[:-1], "+strategies.distill.warm_up=true"], "warm_up"),
    ],
)
def test_what_it_cannot_do_is_refused(tiny, settings, named):
    with pytest.raises(SettingError, match=named):
        make_learner(*tiny, *settings)
