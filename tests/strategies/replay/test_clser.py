import copy

import numpy as np
import pytest
import torch
from equations import assert_terms, cross_entropy, squared_error, take_step
from helpers import learner_inside, make_learner, planned_step, train


def test_the_loss_is_its_equation(tiny):
    learner = learner_inside(2, *tiny, "method=clser", "lambda=0.7", "precision=fp32")
    step, student, strategy = planned_step(learner), copy.deepcopy(learner.network), learner.strategy["semantic"]
    assert strategy.stable.training and strategy.plastic.training
    stream, replay = step.batch("stream"), step.batch("replay")
    rows = zip(strategy.plastic(replay.images), strategy.stable(replay.images), replay.labels, strict=True)
    chosen = [
        (0, plastic) if plastic.softmax(0)[y] >= stable.softmax(0)[y] else (1, stable) for plastic, stable, y in rows
    ]
    assert {source for source, _ in chosen} == {0, 1}
    joined = student(torch.cat([stream.images, replay.images]))
    expected = {
        "ce": cross_entropy(joined, torch.cat([stream.labels, replay.labels])),
        "consistency": 0.7 * squared_error(student(replay.images), [target for _, target in chosen]),
    }
    assert_terms(step, student, expected)


@pytest.mark.parametrize(("longest", "decay"), [(100, 0.8), (1.6, 0.75)])
def test_each_copy_averages_parameters_when_its_coin_says(tiny, longest, decay):
    """A task has 5 steps, so 1.6 tasks hold 4 updates at a rate of 0.5."""
    options = {"plastic_rate": 0.7, "stable_rate": 0.5, "decay": 0.8, "longest_average": longest}
    learner = make_learner(*tiny, "method=clser", *(f"strategies.semantic.{k}={v}" for k, v in options.items()))
    learner.make_optimizers()
    strategy = learner.strategy["semantic"]
    expected = {name: [p.clone() for p in learner.network.parameters()] for name in ("plastic", "stable")}
    coins = set()
    for k in range(1, 11):
        take_step(step := planned_step(learner, epoch=k))
        a = min(1 - 1 / (k + 1), decay)
        for name, average in expected.items():
            coins.add((name, update := bool(step[f"{name}.update"])))
            if update:
                average[:] = [
                    a * old + (1 - a) * new for old, new in zip(average, learner.network.parameters(), strict=True)
                ]
            torch.testing.assert_close(list(strategy.get_submodule(name).parameters()), average)
    assert len(coins) == 4


@pytest.mark.parametrize("setting", ["lambda=0.1", "lambda=0", "buffer=0"])
def test_the_stable_copy_predicts_with_statistics_of_its_own(tiny, setting):
    loop = train(*tiny, "method=clser", "precision=fp32", setting)
    learner, evaluation = loop.learner, loop.final["test"]
    stable = learner.strategy["semantic"].stable
    assert learner.settings.readout == "stable" and stable.training
    norm = stable.first[1]
    assert norm.num_batches_tracked == loop.progress.steps
    assert not torch.equal(norm.running_mean, learner.network.first[1].running_mean)
    with learner.reading_any_image():
        (step,) = learner.steps_over(evaluation.indices)
    with stable.in_mode(training=False):
        np.testing.assert_allclose(evaluation.logits["stable"], stable(step.batch().images), atol=1e-5)


def test_clser_id_adds_consistency_on_a_draw_of_its_own(tiny):
    learner = learner_inside(2, *tiny, "method=clser_id")
    step = planned_step(learner)
    assert step.main == ("stream",) and learner.strategy["semantic"].stable.feedback is not None
    assert len({tuple(step[f"{name}.slot"].tolist()) for name in ("replay", "distill", "consistency")}) == 3
