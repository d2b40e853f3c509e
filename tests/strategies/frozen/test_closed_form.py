"""What holds for every method of closed form, on the real loop."""

import shutil

import numpy as np
import pytest
import torch
from commands import CLOSED_FORM, make_job
from helpers import make_learner, outcome, own, same_state, train

from cl_sweeps import Strategy
from cl_sweeps.errors import SettingError
from cl_sweeps.sweep import work


def recipe(method):
    return [f"method={method}", *(["strategies.ranpac.size=300"] if method == "ranpac" else [])]


@pytest.mark.parametrize("method", [*CLOSED_FORM, "best"])
def test_it_learns_without_steps_and_resumes_exactly(on_features, method, tmp_path):
    settings, path, left = [*on_features, *recipe(method)], tmp_path / "checkpoint.pt", tmp_path / "left.pt"

    def keep_checkpoint(row, share):
        if row["task"] == 3:
            shutil.copy(path, left)

    unbroken = train(*settings, "checkpoint_seconds=0", checkpoint=path, listener=keep_checkpoint)
    assert unbroken.progress.steps == 0
    (scores,) = unbroken.progress.scores["test"][-1].values()
    assert np.mean(scores["accuracies"]) > 20
    resumed = train(*settings, checkpoint=left)
    assert resumed.progress.resumes == 1
    assert same_state(resumed.learner, unbroken.learner)
    assert outcome(resumed) == outcome(unbroken)


@pytest.mark.parametrize("method", CLOSED_FORM)
def test_it_is_refused_without_an_encoder(tiny, method):
    with pytest.raises(SettingError, match="needs a pretrained model"):
        work.check(make_job(*tiny, f"method={method}"))


@pytest.mark.parametrize("addon", ["icf", "ider"])
def test_addons_are_refused(on_features, addon):
    with pytest.raises(SettingError, match="trains no network"):
        make_job(*on_features, "method=ncm", f"addon={addon}")


class Penalised(Strategy):
    def terms(self, learner):
        return {}


def test_a_strategy_that_needs_steps_is_refused(on_features):
    with pytest.raises(SettingError, match=r"strategies\.own would never run"):
        make_learner(*on_features, "method=ncm", own(Penalised))


def test_as_a_further_readout_it_leaves_training_alone(on_features):
    plain = train(*on_features, "method=er")
    both = train(*on_features, "method=er", "+strategies.ncm._target_=ncm")
    alone = train(*on_features, "method=ncm")
    assert same_state(both.learner.network, plain.learner.network)
    assert torch.equal(*(torch.from_numpy(loop.final["test"].logits["ncm"]) for loop in (both, alone)))
