"""Methods with needs of their own either work with other settings, or refuse them before training."""

import numpy as np
import pytest
import torch
from commands import make_job
from helpers import make_learner, train

from cl_sweeps.errors import SettingError
from cl_sweeps.predict import model
from cl_sweeps.store.layout import Run
from cl_sweeps.sweep import work

GCIL = "++benchmark.gcil={weighting:uniform,phase_size:30,max_classes:4,seed:1}"
SHORT = ["tasks=[5,2,3]", "epochs=1"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        *((f"method={method} {GCIL}", "classes recur") for method in ("lwf", "cdd", "npcl")),
        *((f"method={method} buffer=0", "needs buffer above 0") for method in ("scr", "gdumb", "npcl")),
        *((f"method={method} memory=reservoir", "Choose from: per_class") for method in ("gem", "cdd")),
        ("method=gdumb memory=herding", "Choose from: reservoir"),
        ("method=gdumb optimizer.restart=false", "fresh network"),
        *((f"method=gdumb addon={addon}", "new network for each task") for addon in ("icf", "ider")),
        *((f"method={method} addon=ider", "linear head") for method in ("scr", "npcl")),
    ],
)
def test_what_makes_no_sense_is_refused(tiny, settings, reason):
    with pytest.raises(SettingError, match=reason):
        make_learner(*tiny, *settings.split())


@pytest.mark.parametrize(
    "settings",
    [
        *(f"method={method} addon=ider" for method in ("gem", "agem", "si", "lwf", "cdd")),
        *(f"method={method} addon=icf" for method in ("gem", "scr", "npcl")),
        *(f"method={method} {GCIL} tasks=3" for method in ("gem", "agem", "ewc", "si", "scr", "gdumb")),
        *(f"method={method} buffer=2" for method in ("gem", "cdd", "gdumb", "npcl")),
        "method=cdd buffer=0",
        "method=gem memory=herding",
        "method=agem memory=reservoir",
        "method=gdumb memory=reservoir buffer=1000",
        "method=npcl memory=per_class epochs=2 eval_every=1",
        "method=scr precision=bf16",
    ],
)
def test_other_pairings_train(tiny, settings):
    loop = train(*tiny, *SHORT, *settings.split())
    losses = [row["loss/total"] for row in loop.progress.history if "loss/total" in row]
    assert len(loop.progress.scores["test"]) == 3 and losses[-1] > 0


@pytest.mark.parametrize(
    ("settings", "untrained", "left"),
    [
        ("method=scr", "linear", {"nearest_mean"}),
        ("method=npcl", "linear", {"nearest_mean", "neural_process"}),
    ],
)
def test_a_readout_that_nothing_trains_is_neither_scored_nor_offered(tiny, settings, untrained, left):
    assert set(train(*tiny, *SHORT, *settings.split()).progress.scores["test"][-1]) == left
    with pytest.raises(SettingError, match=f"readout={untrained} does not exist"):
        work.check(make_job(*tiny, *settings.split(), f"readout={untrained}"))


@pytest.mark.parametrize("method", ["scr", "cdd", "npcl"])
def test_a_saved_model_predicts_without_its_memory(tiny, method, tmp_path):
    loop = train(*tiny, *SHORT, f"method={method}")
    model.save(Run(tmp_path), loop.learner)
    final = loop.final["test"]
    logits = model.load(tmp_path).logits(loop.learner.bank.pixels[torch.from_numpy(final.indices)].numpy())
    np.testing.assert_allclose(logits, final.logits[loop.learner.settings.readout], atol=1e-5)
