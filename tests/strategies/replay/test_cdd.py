import numpy as np
import pytest
import torch
from helpers import learner_inside, make_learner, planned_step
from plain import assert_near
from torch.nn import functional as F

from cl_sweeps.memory.clustered import CACHE, find_clusters
from cl_sweeps.training.update import collect_terms


def plain_distances(features, stored, clusters, tasks):
    def products(rows, task):
        anchors = torch.stack([F.normalize(rows[clusters == k]).mean(dim=0) for k in clusters[tasks == task].unique()])
        return anchors @ anchors.T

    return torch.stack([F.mse_loss(products(features, task), products(stored, task)) for task in tasks.unique()]).mean()


@pytest.mark.parametrize(("memory", "up_to"), [("clustered", "own_task"), ("shrinking", "current_task")])
def test_each_term_matches_its_equation(tiny, memory, up_to):
    options = [f"memory={memory}", f"strategies.cdd.replay_up_to={up_to}", "tasks=[3,2,2,3]", "replay_size=12"]
    learner = learner_inside(3, *tiny, "precision=fp32", "method=cdd", *options)
    step, strategy = planned_step(learner), learner.strategy["cdd"]
    stream, replay, slots = step.forward(), step.forward("replay"), step["replay.slot"]
    weight = learner.network.head.weight
    new, old = (24 * F.cosine_similarity(part.features[:, None], weight, dim=2) for part in (stream, replay))
    new[:, :5] = new[:, 7:] = old[:, 7:] = 0
    if up_to == "own_task":
        old[:, 5:] = old[replay.labels < 3, 3:] = 0
    clusters = strategy.clusters[slots]
    assert (len(clusters.unique()) > len(replay.labels.unique())) == (memory == "clustered")
    expected = {
        "ce": F.cross_entropy(new, stream.labels),
        "replay_ce": F.cross_entropy(old, replay.labels),
        "features": (replay.features - strategy.stored[slots]).abs().mean(),
        "distances": plain_distances(replay.features, strategy.stored[slots], clusters, (replay.labels >= 3).long()),
    }
    terms = collect_terms(learner)
    assert terms.keys() == expected.keys()
    for name, term in terms.items():
        assert_near(term.loss(step), expected[name])


def test_features_are_stored_once_when_their_task_ends(tiny):
    learner = learner_inside(2, *tiny, "precision=fp32", "method=cdd")
    stored, old = learner.strategy["cdd"].stored, learner.memory.filled
    before = stored[old].clone()
    learner.end_task()
    new = np.setdiff1d(learner.memory.filled, old)
    assert len(new) == len(old) == 6 and torch.equal(stored[old], before)
    torch.testing.assert_close(stored[new], learner.features(learner.memory.indices[new]))


def test_clusters_keep_their_most_central_points():
    points = np.random.default_rng(0).normal(size=(60, 1))
    points[::6] += 100
    small, large = find_clusters(points, radius=10)
    assert (small.count, large.count, len(large.cache)) == (10, 50, CACHE)
    assert small.cache == sorted(range(0, 60, 6), key=lambda row: abs(points[row] - points[::6].mean()))
    assert sorted(small.cache + large.cache + large.dropped) == list(range(60))
    assert points[large.cache].std() < points[large.dropped].std() / 2


def test_the_memory_fills_a_quota_larger_than_the_caches(tiny):
    learner = make_learner(*tiny[1:], "method=cdd", "buffer=1000")
    learner.memory.end_task(learner.task, learner.random("memory"), lambda indices: np.zeros((len(indices), 2)))
    assert len(set(learner.memory.items)) == 200 and learner.memory.check(learner.task) == ["memory_quota"]
