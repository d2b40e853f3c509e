"""Optimisers, schedules, clipping and even batches, on every kind of method."""

import numpy as np
import pytest
import torch
from helpers import check_capture, check_resume, make_learner, planned_step, train, weights
from torch.nn import functional as F

from cl_sweeps.training.optimizers import learning_rates
from cl_sweeps.training.plan import batch_sizes

ALL = "optimizer.name=adamw optimizer.weight_decay=0.1 optimizer.schedule=cosine optimizer.warmup=0.2 optimizer.clip=1"


def test_the_options_together_equal_a_plain_loop(tiny):
    settings = [*tiny, "method=finetune", "precision=fp32", "tasks=1", "epochs=1", "batch_size=20", "lr=0.01"]
    settings += [*ALL.split(), "optimizer.clip=0.5"]
    learner = make_learner(*settings)
    network = learner.network
    optimizer = torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0.1)
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=0.5, total_iters=1)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=8)
    scheduler = torch.optim.lr_scheduler.SequentialLR(optimizer, [warm_up, cosine], milestones=[2])
    for position in range(10):
        batch = planned_step(learner, position, epoch=0).batch()
        optimizer.zero_grad()
        F.cross_entropy(network(batch.images), batch.labels).backward()
        assert torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5) > 0.5 or position
        optimizer.step()
        scheduler.step()
    trained = train(*settings).learner.network
    torch.testing.assert_close(trained.state_dict(), network.state_dict(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("method", ["gdumb", "npcl", "scr", "gem", "bfp"])
def test_each_option_takes_effect_on_methods_with_updates_of_their_own(tiny, method):
    base = [*tiny, f"method={method}", "tasks=2", "batch_size=25", "lr=0.01", "optimizer.weight_decay=0.1"]
    options = ["name=sgd", "name=adam", "name=adamw", "schedule=cosine", "warmup=0.9", "clip=0.01"]
    found = {weights(*base, f"optimizer.{option}").numpy().tobytes() for option in options}
    assert len(found) == len(options)


@pytest.mark.parametrize(("method", "option"), [("gdumb", "schedule=cosine"), ("npcl", "warmup=0.1")])
def test_an_option_takes_the_place_of_a_methods_own_schedule(tiny, method, option):
    learner = make_learner(*tiny, f"method={method}", f"optimizer.{option}")
    learner.begin_task()
    plan = learner.make_plan(0)
    assert np.array_equal(plan.rates, learning_rates(learner.settings, 0, plan.steps))


def test_scrs_review_is_clipped_and_outlives_a_cosine(tiny):
    learner = make_learner(
        *tiny, "method=scr", "replay_size=30", "lr=1", "optimizer.schedule=cosine", "optimizer.clip=0.001"
    )
    learner.make_optimizers()
    learner.make_plan(0).timeline.advance(learner.steps_per_epoch)
    learner.lr.zero_()
    before = torch.nn.utils.parameters_to_vector(parameter.contiguous() for parameter in learner.parameters())
    learner.end_task()
    after = torch.nn.utils.parameters_to_vector(parameter.contiguous() for parameter in learner.parameters())
    assert (after - before).norm().item() == pytest.approx(0.001, rel=0.01)


def test_the_options_resume_and_can_be_captured(tiny, tmp_path, monkeypatch):
    check_resume([*tiny, "method=bfp", "tasks=2", "lr=0.01", *ALL.split()], tmp_path)
    check_capture(tiny, f"method=er lr=0.01 {ALL}", monkeypatch)


def test_even_batches_differ_by_at_most_one(tiny):
    settings = make_learner(*tiny, "benchmark.even_batches=true").settings
    for images in range(1, 100):
        sizes = batch_sizes(images, settings)
        assert (sizes.sum(), len(sizes)) == (images, -(-images // 16))
        assert sizes.max() - sizes.min() <= 1


def test_custom_data_trains_on_every_image_and_offers_it_to_the_memory(tiny):
    settings = [setting for setting in tiny if "drop_last" not in setting]
    learner = train(*settings, "benchmark=custom", "backbone=convnet", "method=derpp", "epochs=1", "buffer=500").learner
    assert sorted(learner.memory.items) == list(range(200))
    assert learner.make_plan(0).sizes["stream.index"].tolist() == [14, 13, 13]
