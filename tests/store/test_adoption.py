"""A store of release 0.1.0, with three finished runs and a partial one, under today's commands."""

import json
import shutil
import sys

import numpy as np
import pytest
from commands import ROOT

import cl_sweeps
from cl_sweeps.store.__main__ import main
from cl_sweeps.store.fixes import changed_feature
from cl_sweeps.store.frame import results
from cl_sweeps.store.layout import Store

COMMON = "threads=1 workers=1 device=cpu wandb.mode=disabled precision=fp32 backbone.width=4 tasks=2 epochs=2"
COMMON += " buffer=30 scale.keep=0.1 lr=0.01"
PARTIAL = ("method=ider", "optimizer.momentum=0.5")


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [path for path in sys.path if not path.endswith("examples")])
    monkeypatch.delitem(sys.modules, "feature_anchor", raising=False)
    yield shutil.copytree(ROOT / "tests/stores/format1_to_adopt", tmp_path / "store")
    sys.modules.pop("feature_anchor", None)


def sweep(store, *settings, **options):
    return cl_sweeps.run(*COMMON.split(), f"store={store}", *settings, **options)


def adopt(store, capsys, *options):
    assert main(["adopt", str(store), *options]) == 0
    return capsys.readouterr().out


def stored_result(store, start):
    (path,) = store.glob(f"runs/{start}-*/result.json")
    return json.loads(path.read_text())


@pytest.mark.parametrize("settings", [("method=icf", "seed=42,43"), PARTIAL])
def test_a_sweep_points_to_adoption_before_it_trains_anything(store, settings):
    with pytest.raises(cl_sweeps.SettingError, match=r"1 of these runs.*cl_sweeps\.store adopt"):
        sweep(store, *settings)
    assert len(Store(store).runs()) == 4


def test_a_finished_run_counts_for_the_same_command(store, capsys):
    before = stored_result(store, "icf")
    assert "Adopted: 1 done, 1 partial" in adopt(store, capsys)
    (after,) = sweep(store, "method=icf")
    assert "Done: 1. To train: 0" in capsys.readouterr().out
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {"format", "name", "condition", "settings", "code"}
    assert after["code"] == {"core": 1, "convnet": 1, "train_on_memory": 1, "nearest_mean": 1, "icf": 1, "per_class": 1}
    assert json.loads((store / "runs" / after["name"] / "format1/result.json").read_text()) == before
    assert "Adopted: no runs" in adopt(store, capsys)


def test_a_partial_run_ends_as_an_unbroken_one(store, tmp_path, capsys):
    adopt(store, capsys)
    (resumed,), (unbroken,) = sweep(store, *PARTIAL), sweep(tmp_path / "fresh", *PARTIAL)
    assert (resumed["name"], resumed["resumes"], resumed["steps"]) == (unbroken["name"], 1, unbroken["steps"])
    logits = [np.load(f"{result['folder']}/logits.npz")["logits"] for result in (resumed, unbroken)]
    np.testing.assert_allclose(*logits, atol=1e-3)  # its start was trained on another processor


def test_own_code_is_adopted_only_if_it_is_at_hand_and_unchanged(store, capsys):
    assert "feature_anchor.FeatureAnchor was not found" in adopt(store, capsys)
    file, option = store / "own/feature_anchor.py", f"--config-dir={store / 'own'}"
    text = file.read_text()
    file.write_text(text.replace("1 - F", "2 - F"))
    assert "another version of feature_anchor" in adopt(store, capsys, option)
    file.write_text(text)
    assert "Adopted: 1 done." in adopt(store, capsys, option)
    (result,) = sweep(store, "method=er", "addon=anchor", config_dir=store / "own")
    assert result["finished_at"] == stored_result(ROOT / "tests/stores/format1_to_adopt", "er_anchor")["finished_at"]


def test_a_run_whose_result_a_fix_changes_is_kept_and_trained_anew(store, capsys):
    before = stored_result(store, "finetune")
    assert "class_order" in adopt(store, capsys)
    (after,) = sweep(store, "method=finetune", "class_order=7")
    assert after["classes"] != before["classes"]
    assert (store / "runs" / before["name"] / "result.json").exists()
    assert before["name"] not in set(results(store)["name"])
    assert before["name"] in set(results(store, older=True)["name"])


def test_an_interrupted_adoption_is_finished_by_the_next(store, capsys, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("cl_sweeps.store.adoption.Adoption.move", lambda *_: sys.exit(1))
        with pytest.raises(SystemExit):
            main(["adopt", str(store), f"--config-dir={store / 'own'}"])
    with pytest.raises(cl_sweeps.SettingError, match="adopt"):
        sweep(store, "method=er", "addon=anchor", config_dir=store / "own")
    assert "Adopted: 2 done, 1 partial" in adopt(store, capsys)


def test_adoption_replaces_no_newer_result(store, capsys):
    (newer,) = sweep(store, "method=icf", "force=true")
    adopt(store, capsys)
    assert sweep(store, "method=icf") == [newer]
    assert len(list(store.glob("superseded/icf-*/result.json"))) == 1


def test_pruning_spares_a_checkpoint_that_can_be_adopted(store, capsys):
    assert main(["prune", str(store), "--yes"]) == 0
    assert "nothing to remove" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("body", "feature"),
    [
        ("def loss(self, step): step.define('x', step.raw('stream'), y)", "define"),
        ("def loss(self, step):\n  with torch.no_grad(): step.forward('mine')", "no_grad"),
        ("@torch.no_grad()\ndef pick(self, step): step.forward()", "no_grad"),
        ("def on_after_backward(self, trainer, module): pass", "on_after_backward"),
        ("def loss(self, step):\n  with torch.no_grad(): step.forward(network=self.teacher)", None),
        ("def loss(self, step): step.define('x', step.batch().images, y)", None),
    ],
)
def test_own_code_that_a_fix_may_change_is_recognised(tmp_path, body, feature):
    assert changed_feature(tmp_path / "own.py", body) == feature


def test_such_code_is_adopted_only_on_request(store, capsys, monkeypatch):
    monkeypatch.setattr("cl_sweeps.store.adoption.changed_feature", lambda *_: "define")
    option = f"--config-dir={store / 'own'}"
    assert "uses define" in adopt(store, capsys, option)
    assert "Adopted: 1 done." in adopt(store, capsys, option, "--trust-own-code")


def test_a_further_readout_that_lacked_a_class_is_dropped(store, capsys):
    (path,) = store.glob("runs/icf-*/logits.npz")
    arrays = dict(np.load(path))
    arrays["logits_nearest_mean"][:, 3] = -30
    np.savez(path, **arrays)
    adopt(store, capsys)
    assert list(stored_result(store, "icf")["readouts"]) == ["linear"]
