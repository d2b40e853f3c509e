import copy

import pytest
import torch
from helpers import learner_inside, make_learner, planned_step
from plain import assert_near, joined
from torch.nn import functional as F

from cl_sweeps.strategies.shared.strong_augment import strong_views
from cl_sweeps.training.update import Update, collect_terms


def test_the_loss_contrasts_two_separate_views_of_stream_and_draw(tiny):
    learner = learner_inside(2, *tiny, "precision=fp32", "method=scr", "replay_size=5")
    step, network = planned_step(learner), copy.deepcopy(learner.network)
    indices = torch.cat([step["plain_replay.index"], step["stream.index"]])
    images, labels = learner.bank.pixels[indices].permute(0, 3, 1, 2) / 255, learner.labels[indices].tolist() * 2
    views = learner.bank.normaliser(images), strong_views(step, "scr.views", images)
    e = F.normalize(learner.strategy["scr"].head(torch.cat([network.second(network.first(view)) for view in views])))
    expected = 0
    for i in range(42):
        scores = {k: (e[i] @ e[k] / 0.1).exp() for k in range(42) if k != i}
        positives = torch.stack([score for k, score in scores.items() if labels[k] == labels[i]])
        expected -= (positives / sum(scores.values())).log().mean() / 42
    terms = collect_terms(learner)
    assert list(terms) == ["contrastive"]
    assert_near(terms["contrastive"].loss(step), expected)


@pytest.mark.parametrize(("memory", "trains"), [("reservoir", False), ("per_class", True)])
def test_an_empty_memory_skips_the_update_only_if_it_is_about_to_fill(tiny, memory, trains):
    learner = make_learner(*tiny, "method=scr", f"memory={memory}")
    learner.make_optimizers()
    before = joined(learner.parameters())
    table, shapes = learner.make_plan(0).pack(learner.device)
    Update(learner)(table[0], shapes[0])
    assert torch.equal(joined(learner.parameters()), before) != trains


def test_the_review_takes_full_batches_at_a_tenth_of_the_gradient(tiny, monkeypatch):
    learner = learner_inside(2, *tiny, "precision=fp32", "method=scr", "replay_size=12", "lr=0.5")
    strategy, seen = learner.strategy["scr"], []

    def contrast(step, strong):
        seen.append(step["stream.index"].tolist())
        return strategy.head[0].bias.sum()

    monkeypatch.setattr(strategy, "contrast", contrast)
    before = strategy.head[0].bias.clone()
    learner.end_task()
    assert [len(batch) for batch in seen] == [12, 12] and set(seen[0] + seen[1]) <= set(learner.memory.items)
    torch.testing.assert_close(strategy.head[0].bias, before - 2 * 0.5 / 10)
