"""Each method either runs on a domain stream, or is refused with the reason."""

import copy

import numpy as np
import pytest
import torch
from commands import RECIPES
from equations import assert_terms
from helpers import learner_inside, make_learner, planned_step, train
from torch.nn import functional as F

from cl_sweeps.errors import SettingError

STREAM = ["benchmark=quick_domains", "tasks=2", "scale.keep=0.3", "precision=fp32"]
REFUSED = [f"method={name}" for name in ("icf", "icf_only", "er addon=icf", "icarl", "er_ace", "xder", "cdd", "npcl")]
ON_FEATURES = [f"method={name}" for name in ("ncm", "ridge", "ranpac", "fecam", "slda")]


@pytest.mark.parametrize("recipe", REFUSED)
def test_methods_that_need_new_classes_are_refused(tiny, recipe):
    with pytest.raises(SettingError, match="no meaning under scenario=domains"):
        make_learner(*tiny, *STREAM, *recipe.split())


@pytest.mark.parametrize("recipe", [recipe for recipe in RECIPES if recipe not in REFUSED + ON_FEATURES])
def test_the_others_score_every_domain_and_keep_images_of_each(tiny, recipe):
    loop = train(*tiny, *STREAM, *recipe.split(), "epochs=1")
    learner = loop.learner
    assert len(loop.progress.scores["test"][-1][learner.settings.readout]["accuracies"]) == 2
    if learner.memory.capacity:
        assert all(np.isin(learner.memory.items, task.train).sum() >= 8 for task in learner.scenario.tasks)


@pytest.mark.parametrize("recipe", ON_FEATURES)
def test_closed_forms_fit_all_domains(tiny, small_encoder, tmp_path, recipe):
    with np.load(tiny[0].removeprefix("data.path=")) as arrays:
        domains = {f"d_{split}": np.arange(len(arrays[f"y_{split}"])) % 2 for split in ("train", "test")}
        np.savez(tmp_path / "domains.npz", **arrays, **domains)
    settings = [f"data.path={tmp_path / 'domains.npz'}", "device=cpu", "precision=fp32", *small_encoder, recipe]
    if "ranpac" in recipe:
        settings.append("strategies.ranpac.size=200")
    loops = train(*settings, "scenario=domains"), train(*settings, "tasks=1")
    stream, whole = (loop.final["test"].logits[loop.learner.settings.readout].argmax(axis=1) for loop in loops)
    assert loops[0].progress.diagnostics[-1]["fitted_images"] == 200
    if recipe not in ("method=ridge", "method=ranpac"):  # these choose their penalty on the last task's images
        assert np.array_equal(stream, whole)


def test_lwf_distils_all_classes(tiny):
    learner = learner_inside(2, *tiny, *STREAM, "method=lwf", "lambda=0.7")
    step, student = planned_step(learner), copy.deepcopy(learner.network)
    batch = step.batch("stream")
    new, old = student(batch.images), learner.strategy["lwf"].teacher(batch.images)
    distill = -(torch.softmax(old / 2, dim=1) * torch.log_softmax(new / 2, dim=1)).sum(dim=1).mean()
    assert_terms(step, student, {"ce": F.cross_entropy(new, batch.labels), "distill": 0.7 * distill})


@pytest.mark.parametrize(
    "settings", ["method=scr", "method=xder strategies.future.weight=1", "method=gdumb strategies.cutmix.probability=1"]
)
def test_what_needs_pixels_is_refused_with_an_encoder(on_features, settings):
    with pytest.raises(SettingError, match="cannot use encoder="):
        make_learner(*on_features, *settings.split())
