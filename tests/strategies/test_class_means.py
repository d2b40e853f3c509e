"""A readout by class means can predict every class, or else it is refused or left out."""

import numpy as np
import pytest
import torch
from helpers import check_resume, make_learner, train

from cl_sweeps import Memory, SettingError
from cl_sweeps.strategies.shared.class_means import class_means


@pytest.mark.parametrize(
    "recipe", ["method=icarl", "method=best readout=average_mean", "method=scr", "method=er readout=nearest_mean"]
)
def test_a_buffer_without_room_for_every_class_is_refused(tiny, recipe):
    with pytest.raises(SettingError, match="buffer=9 cannot hold one for each of 10 classes"):
        make_learner(*tiny, *recipe.split(), "buffer=9")


@pytest.mark.parametrize(
    ("recipe", "left"), [("method=er", {"linear"}), ("method=best", {"linear", "turns", "average"})]
)
def test_a_secondary_readout_without_room_is_not_scored(tiny, recipe, left):
    assert set(train(*tiny, *recipe.split(), "buffer=9", "tasks=2").progress.scores["test"][-1]) == left


class LosesClasses(Memory):
    """It never stores class 9, and drops class 0 when the second task ends."""

    def end_task(self, task, rng, features):
        candidates = np.concatenate([self.items, task.train[::10]])
        self.keep(candidates[~np.isin(self.labels[candidates], [9] if task.number == 1 else [0, 9])])


def test_a_class_that_the_memory_lacks_keeps_a_mean(tiny, tmp_path):
    settings = [*tiny, "method=icarl", "tasks=2", f"memory={__name__}.LosesClasses"]
    loop = train(*settings)
    learner, means = loop.learner, loop.learner.strategy["nearest_mean"].means
    assert not np.isin([0, 9], learner.memory.labels[learner.memory.items]).any()
    torch.testing.assert_close(means.norm(dim=1), torch.ones(10))
    last_class = learner.task.train[learner.scenario.labels[learner.task.train] == 9]
    torch.testing.assert_close(means[9], class_means(learner.features(last_class), learner.labels[last_class], 10)[9])
    assert 9 in loop.final["test"].logits["nearest_mean"].argmax(axis=1)
    assert train(*settings, "eval_every=1").progress.scores == loop.progress.scores
    check_resume(settings, tmp_path)
