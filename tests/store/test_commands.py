"""`store list`, `store prune`, `results`, and what a sweep makes of damaged files."""

import sys
from pathlib import Path

import pytest

import cl_sweeps
from cl_sweeps.store.__main__ import main
from cl_sweeps.store.frame import results
from cl_sweeps.store.layout import Run, Store

OWN = """
from cl_sweeps import Strategy

class Own(Strategy):
    scale = 1

    def begin_task(self, learner):
        if (learner.task.number, learner.settings.seed) == (2, 13):
            raise ValueError("unlucky")
"""


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def sweep(tiny, store, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "pruned_own.py").write_text(OWN)
    common = [*tiny, f"store={store}", "workers=1", "tasks=2", "epochs=1", "method=er"]
    return lambda *settings: cl_sweeps.run(*common, *settings, config_dir=tmp_path)


def printed(capsys, *arguments):
    capsys.readouterr()
    assert main(list(map(str, arguments))) == 0
    return capsys.readouterr().out


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file() and path.name != "lock"}


def test_results_has_a_row_for_each_run(sweep, store):
    trained = sweep("method=er,icf", "seed=1,2", "validation=0.2")
    frame = results(store).set_index("name")
    assert len(frame) == 4
    for result in trained:
        row = frame.loc[result["name"]]
        assert (row["method"], row["seed"], row["backbone"]) == (result["method"], result["seed"], "convnet")
        assert row["final_accuracy"] == result["final_accuracy"]
        assert row["validation_final_accuracy"] == result["validation"]["final_accuracy"]
    assert frame.groupby("label").size().tolist() == [2, 2]
    with pytest.raises(cl_sweeps.SettingError, match="holds no runs"):
        results(store / "runs")


def test_results_follow_an_edit_and_its_undoing(sweep, store, tmp_path):
    own = "+strategies.own._target_=pruned_own.Own"
    (first,) = sweep(own)
    (tmp_path / "pruned_own.py").write_text(OWN.replace("scale = 1", "scale = 2"))
    (second,) = sweep(own)
    assert results(store)["name"].tolist() == [second["name"]]
    (tmp_path / "pruned_own.py").write_text(OWN)
    assert results(store)["name"].tolist() == [first["name"]]
    assert results(store, older=True)["older"].sum() == 1


def test_pruning_removes_only_when_told_and_only_what_no_command_uses(sweep, store, tmp_path, capsys):
    sweep()
    (kept,) = sweep("force=true")
    with pytest.raises(RuntimeError, match="unlucky"):
        sweep("+strategies.own._target_=pruned_own.Own", "seed=13")
    (checkpoint,) = store.glob("runs/*/checkpoint.pt")
    before = files_in(store)
    assert "checkpoint" not in printed(capsys, "prune", store)
    (tmp_path / "pruned_own.py").write_text(OWN.replace("13", "14"))
    shown = printed(capsys, "prune", store, "--weights")
    assert all(word in shown for word in ("superseded", "pruned_own.Own has changed", "weights.pt", "--yes"))
    assert files_in(store) == before
    with Run(checkpoint.parent).lock(wait=False):
        assert "In use" in printed(capsys, "prune", store, "--yes")
    printed(capsys, "prune", store, "--yes")
    assert before - files_in(store) == {checkpoint, *(path for path in before if "superseded" in path.parts)}
    printed(capsys, "prune", store, "--yes", "--weights")
    assert not list(store.glob("runs/*/weights.pt"))
    assert sweep() == [kept]


def test_the_list_shows_each_run_and_what_is_wrong_with_it(sweep, store, capsys):
    whole, broken = sweep("seed=1,2")
    Path(broken["folder"], "result.json").write_text('{"format": 1}')
    damaged, done, total = printed(capsys, "list", store).splitlines()
    assert damaged.startswith("damaged") and broken["name"] in damaged
    assert done.split()[:2] == ["done", f"{whole['final_accuracy']:.1f}%"] and done.endswith("seed=1")
    assert total == "Runs: 1 done."


@pytest.mark.parametrize("name", ["weights.pt", "logits.npz", "history.json"])
def test_a_run_whose_file_is_cut_off_is_named_and_trained_again(sweep, store, caplog, name):
    (first,) = sweep()
    path = Path(first["folder"], name)
    path.write_bytes(path.read_bytes()[:-40])
    (second,) = sweep()
    assert name in caplog.text
    assert second["weights_sha256"] == first["weights_sha256"]
    assert not Store(store).runs()[0].damaged_files()
