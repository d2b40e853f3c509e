"""EWC and SI."""

import pytest
import torch
from helpers import learner_inside, make_learner, planned_step, same_state, train
from plain import applied_gradient, assert_near, by_parameter, joined, plain_gradient

from cl_sweeps.errors import TrainingError
from cl_sweeps.strategies.regularisation import ewc


def state(learner, strategy, *names):
    return [by_parameter(learner.strategy[strategy].get_buffer(name), learner.network) for name in names]


@pytest.mark.parametrize("backbone", [["backbone=resnet18"], ["backbone=vit", "backbone.heads=2"], ["addon=ider"]])
def test_fisher_information_is_a_mean_over_single_images(tiny, backbone, monkeypatch):
    monkeypatch.setattr("cl_sweeps.strategies.regularisation.ewc.MAX_IMAGES", 16)
    options = ["strategies.ewc.decay=0.5", "strategies.ewc.cap=false", "lambda=0.001", "benchmark.transform.pad=2"]
    learner = learner_inside(2, *tiny, "precision=fp32", "method=ewc", *backbone, *options)
    network, indices = learner.network, learner.task.train
    expected = 0.5 * state(learner, "ewc", "importance")[0]
    with network.in_mode(training=False):
        for step in learner.steps_over(indices, batch_size=1, augment=learner.random("fisher")):
            image = step.batch()
            likelihood = network(image.images).softmax(dim=1)[0, image.labels].item()
            expected += likelihood * plain_gradient(network, image).square() / len(indices)
    untouched = network.frozen_copy(batch_statistics=True)
    learner.end_task()
    importance, anchor = state(learner, "ewc", "importance", "anchor")
    assert_near(importance, expected)
    assert torch.equal(anchor, joined(network.parameters()))
    assert same_state(network, untouched) and network.training


def test_an_ewc_step_follows_the_penalty_with_no_half(tiny):
    learner = learner_inside(3, *tiny, "precision=fp32", "method=ewc", "lambda=30")
    importance, anchor = state(learner, "ewc", "importance", "anchor")
    step, moved = planned_step(learner), joined(learner.network.parameters()) - anchor
    assert_near(learner.strategy["ewc"].penalty(step), (importance * moved**2).sum())
    gradient = plain_gradient(learner.network, step.batch())
    assert_near(applied_gradient(learner) - gradient, 2 * 30 * importance * moved, 1e-2)


def test_the_cap_keeps_a_stiff_penalty_stable(tiny):
    settings = [*tiny, "method=ewc", "lambda=1e9", "lr=0.05"]
    assert train(*settings).learner.strategy["ewc"].importance.max().item() == pytest.approx(1e-8, rel=1e-5)
    with pytest.raises(TrainingError, match="not finite"):
        train(*settings, "strategies.ewc.cap=false")


def test_si_credits_the_unclipped_cross_entropy_gradient(tiny):
    options = ["lambda=3", "lr=0.1", "strategies.si.clip=0.05", "strategies.si.damping=0.01"]
    learner = learner_inside(2, *tiny, "precision=fp32", "method=si", *options)
    importance, anchor, path = state(learner, "si", "importance", "anchor", "path")
    before, gradient = (
        joined(learner.network.parameters()),
        plain_gradient(learner.network, planned_step(learner).batch()),
    )
    total = gradient + 2 * 3 * importance * (before - anchor)
    assert total.abs().max() > 0.05 and (total - gradient).norm() > 0.01 * gradient.norm()
    assert_near(applied_gradient(learner), total.clamp(-0.05, 0.05))

    after = joined(learner.network.parameters())
    path += gradient * (before - after)
    assert_near(state(learner, "si", "path")[0], path)
    learner.end_task()
    assert_near(state(learner, "si", "importance")[0], importance + path / ((after - anchor) ** 2 + 0.01))
    assert torch.equal(state(learner, "si", "anchor")[0], after) and not learner.strategy["si"].path.any()


@pytest.mark.parametrize("method", ["ewc", "si"])
def test_weight_zero_is_fine_tuning(tiny, method):
    off, plain = train(*tiny, f"method={method}", "lambda=0", "lr=0.05"), train(*tiny, "method=finetune", "lr=0.05")
    assert same_state(off.learner.network, plain.learner.network)


def test_a_perceptrons_fisher_information_is_that_of_its_single_images(tiny):
    learner = make_learner(*tiny, "method=ewc", "backbone=mlp")
    batch = next(learner.steps_over(learner.task.train)).batch()
    arguments = learner.network, batch.inputs, batch.labels
    assert ewc.is_perceptron(learner) and ewc.summed_fisher(*arguments).sum() > 0
    torch.testing.assert_close(ewc.summed_fisher_of_perceptron(*arguments), ewc.summed_fisher(*arguments))
