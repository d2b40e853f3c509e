"""GDumb and its CutMix."""

import copy

import numpy as np
import pytest
import torch
from helpers import learner_inside, make_learner, planned_step, same_state
from torch.nn import functional as F


def test_each_task_trains_a_fresh_network_on_the_memory_alone(tiny):
    learner = learner_inside(3, *tiny, "precision=fp32", "method=gdumb")
    assert learner.memory.offered == 120
    assert np.bincount(learner.scenario.labels[learner.memory.items]).tolist() == [5] * 6
    assert sorted(learner.train_indices) == sorted(learner.memory.items)
    untrained = make_learner(*tiny, "method=gdumb")
    for each in (learner, untrained):
        each.task = each.scenario.tasks[3]
        each.begin_task()
    assert same_state(learner.network, untrained.network)


def test_the_schedule_is_a_warm_epoch_then_cosine_restarts(tiny):
    learner = learner_inside(1, *tiny, "precision=fp32", "method=gdumb", "epochs=20")
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, T_0=1, T_mult=2, eta_min=0.0005)
    assert learner.make_plan(0).columns["lr"] == pytest.approx(0.005)
    for epoch in range(1, 20):
        assert learner.make_plan(epoch).columns["lr"] == pytest.approx(optimizer.param_groups[0]["lr"])
        schedule.step()


def test_cutmix_weighs_the_labels_by_the_pixels_really_pasted(tiny):
    learner = learner_inside(2, *tiny, "precision=fp32", "method=gdumb")
    shares = []
    for epoch in range(12):
        step = planned_step(learner, position=epoch % 2, epoch=epoch)
        batch, partner = step.batch(), step["cutmix.partner"]
        assert sorted(partner.tolist()) == list(range(len(batch.labels)))
        top, left, bottom, right = step["cutmix.box"].clamp(0, 28).tolist()
        mixed = batch.images.clone()
        mixed[:, :, top:bottom, left:right] = batch.images[partner, :, top:bottom, left:right]
        logits, kept = copy.deepcopy(learner.network)(mixed), 1 - (bottom - top) * (right - left) / 28**2
        expected = kept * F.cross_entropy(logits, batch.labels) + (1 - kept) * F.cross_entropy(
            logits, batch.labels[partner]
        )
        torch.testing.assert_close(learner.strategy["cutmix"].loss(step), expected)
        shares.append(kept)
    assert min(shares) < 0.9 and max(shares) == 1
