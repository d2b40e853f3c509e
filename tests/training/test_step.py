"""The plan, the batches that it leads to, and the passes that terms share."""

import numpy as np
import pytest
import torch
from helpers import learner_inside, make_learner, planned_step, train
from torch.nn import functional as F
from torchvision.transforms import functional as TF

from cl_sweeps.data.augment import Augmenter
from cl_sweeps.errors import SettingError, TrainingError
from cl_sweeps.training.cuda.working_weights import working_weights
from cl_sweeps.training.optimizers import learning_rates
from cl_sweeps.training.strategy import Term
from cl_sweeps.training.update import Update, collect_terms


@pytest.mark.parametrize("shape", [(6, 5, 3), (4, 4, 1)])
def test_views_are_torchvisions_crops_and_flips(shape):
    mean, std = [0.1, 0.5, 0.3][: shape[2]], [0.2, 0.3, 0.4][: shape[2]]
    augmenter = Augmenter(shape, pad=2, flip=True, mean=mean, std=std, device=torch.device("cpu"))
    pixels = torch.randint(256, (50, *shape), dtype=torch.uint8)
    assert augmenter.view_count == 50
    for view, ours in enumerate(augmenter.apply(pixels, torch.arange(50))):
        image = TF.crop(TF.pad(pixels[view].permute(2, 0, 1), 2), view % 5, view // 5 % 5, *shape[:2])
        torch.testing.assert_close(ours, TF.normalize((TF.hflip(image) if view >= 25 else image) / 255, mean, std))


def test_an_epoch_streams_each_image_once_and_keeps_the_short_batch(tiny):
    learner = learner_inside(2, *tiny, "method=replay")
    plan = learner.make_plan(1)
    streamed = np.concatenate(
        [row[:size] for row, size in zip(plan.columns["stream.index"], plan.sizes["stream.index"], strict=True)]
    )
    assert sorted(streamed) == sorted([*learner.task.train, *learner.memory.items])
    assert plan.sizes["stream.index"].tolist() == [16, 16, 14]


def test_a_new_draw_shifts_no_other_choice(tiny):
    alone, beside = (make_learner(*tiny, "method=er").make_plan(0) for _ in range(2))
    beside.draw("other")
    assert all(np.array_equal(values, beside.columns[name]) for name, values in alone.columns.items())
    assert not np.array_equal(beside.columns["other.view"], beside.columns["replay.view"])


def test_a_plan_refuses_images_that_the_learner_does_not_have(tiny):
    learner = learner_inside(2, *tiny, "method=finetune")
    plan = learner.make_plan(1)
    for index in (learner.scenario.tasks[0].train[0], learner.scenario.held_out["test"][0]):
        with pytest.raises(TrainingError, match="neither the task nor the memory"):
            plan.add_batch(f"peek{index}", np.full((plan.steps, 1), index))


def test_planned_numbers_reach_the_step_unchanged(tiny):
    learner = make_learner(*tiny, "lr=0.125")
    learner.strategies[0].plan = lambda plan: plan.add("pairs", np.arange(6).reshape(3, 2) - 2.5)
    step = planned_step(learner, position=1)
    assert (step["lr"].item(), step["pairs"].tolist()) == (0.125, [-0.5, 0.5])


def test_milestones_scale_with_the_epochs(tiny):
    settings = make_learner(*tiny, "lr=1", "epochs=50", "optimizer.milestones=[0.7,0.9]").settings
    rates = [set(learning_rates(settings, epoch, 7).round(6)) for epoch in (0, 34, 35, 44, 45)]
    assert rates == [{1}, {1}, {0.1}, {0.1}, {0.01}]
    assert learning_rates(settings.model_copy(update={"epochs": 5}), 3, 4).round(6).tolist() == [1, 1, 0.1, 0.1]


def test_ider_makes_each_pass_once(tiny):
    learner = learner_inside(2, *tiny, "method=ider")
    calls = []
    for half in (learner.network.first, learner.network.second):
        half.register_forward_hook(lambda module, inputs, output: calls.append(module))
    Update(learner).backward(planned_step(learner))
    assert (calls.count(learner.network.first), calls.count(learner.network.second)) == (3, 5)


def test_a_term_cannot_replace_another_by_accident(tiny):
    learner = make_learner(*tiny)
    learner.strategies[0].terms = lambda learner: {"ce": Term(lambda step: step.forward().logits.sum())}
    with pytest.raises(SettingError, match="replaces=True"):
        collect_terms(learner)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_fine_tuning_equals_a_plain_loop(tiny, optimizer):
    settings = [*tiny, "method=finetune", "precision=fp32", "tasks=1", "epochs=1", "batch_size=64", "lr=0.01"]
    settings += [f"optimizer.name={optimizer}", "optimizer.momentum=0.9", "optimizer.weight_decay=0.01"]
    learner = make_learner(*settings)
    network, options = learner.network, {"momentum": 0.9} if optimizer == "sgd" else {}
    plain = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[optimizer](
        network.parameters(), 0.01, weight_decay=0.01, **options
    )
    for position in range(learner.steps_per_epoch):
        batch = planned_step(learner, position, epoch=0).batch()
        plain.zero_grad()
        F.cross_entropy(network(batch.images), batch.labels).backward()
        plain.step()
    torch.testing.assert_close(
        train(*settings).learner.network.state_dict(), network.state_dict(), atol=1e-4, rtol=1e-3
    )


def test_working_weights_give_autocasts_gradients(tiny):
    learner = make_learner(*tiny)
    half, images = learner.network.first, planned_step(learner).batch().images
    gradients = []
    for weights in ({}, working_weights(half, cast=True)):
        with torch.autocast("cpu", torch.bfloat16):
            hidden = torch.func.functional_call(half, weights, images)
        gradients.append(torch.autograd.grad(hidden.float().square().sum(), list(half.parameters())))
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


def test_diagnostics_are_the_terms_gradient_norms_and_cosines(tiny):
    learner = learner_inside(2, *tiny, "method=icf", "lambda=3", "precision=fp32")
    update = Update(learner)
    gradients = {}
    for name, term in update.terms.items():
        loss = term.weight * term.loss(planned_step(learner))
        parts = torch.autograd.grad(loss, list(learner.network.parameters()), materialize_grads=True)
        gradients[name] = torch.cat([part.flatten() for part in parts])
    update.backward(planned_step(learner), probe=True)
    torch.testing.assert_close(update.probed["grad_norm/icf"], gradients["icf"].norm())
    torch.testing.assert_close(update.probed["grad_cosine/icf"], F.cosine_similarity(*gradients.values(), dim=0))


def test_training_leaves_the_random_numbers_of_its_caller_alone(tiny):
    before = torch.get_rng_state()
    make_learner(*tiny, "method=bfp")
    train(*tiny, "method=bfp", "tasks=2", "epochs=1")
    assert torch.equal(torch.get_rng_state(), before)
