"""What a command trains, skips and records."""

import json
import shutil

import numpy as np
import pytest
import torch
from commands import make_job, results
from helpers import same_state, train
from records import make_result
from rich.console import Console

import cl_sweeps
from cl_sweeps.cli import main
from cl_sweeps.config.composer import Composer
from cl_sweeps.config.request import Request
from cl_sweeps.store.code import CodeReader
from cl_sweeps.store.layout import Store
from cl_sweeps.sweep import work
from cl_sweeps.sweep.console.progress import Monitor
from cl_sweeps.sweep.launch import worker
from cl_sweeps.sweep.sweep import Sweep


@pytest.fixture
def settings(tiny, tmp_path):
    return [*tiny, f"store={tmp_path / 'results'}", "workers=1"]


@pytest.fixture
def short(settings):
    return [*settings, "epochs=1", "tasks=2"]


def sweep_of(*settings):
    return Sweep(Request(Composer(), list(settings), multirun=True))


def trained(*settings):
    sweep = sweep_of(*settings)
    assert sweep.run()
    return sweep.trained


def test_only_new_runs_are_trained(short, tmp_path, capsys):
    grid = [*short, "method=replay,icf", "seed=42,123,456"]
    assert trained(*grid, "lambda=0.1,1,5") == 12
    assert "lambda has no effect on replay" in capsys.readouterr().out
    before = results(tmp_path / "results")
    assert trained("lambda=5.0,1e0,.1", *grid) == 0
    assert trained(*grid, "lambda=0.1,1,5,10") == 3
    after = results(tmp_path / "results")
    assert len(after) == 15
    assert all(result in after for result in before)


def test_a_strategy_setting_applies_to_the_methods_that_have_it(short):
    jobs = sweep_of(*short, "method=er,ider", "strategies.idempotence.weight=0.25").jobs
    assert [job.settings.strategies.get("idempotence", {}).get("weight") for job in jobs] == [None, 0.25]


def test_settings_may_refer_to_swept_ones(short):
    jobs = sweep_of(*short, "seed=1,2", "class_order=${seed}", "lr=0.5,1", "strategies.icf.margin=${lr}").jobs
    found = {(job.settings.stream.class_order, job.settings.strategies["icf"]["margin"]) for job in jobs}
    assert found == {(1, 0.5), (1, 1), (2, 0.5), (2, 1)}


def test_icf_at_zero_is_replay(settings):
    replay, off, on = cl_sweeps.run(*settings, "method=replay,icf", "lambda=0,1")
    assert replay["weights_sha256"] == off["weights_sha256"] != on["weights_sha256"]


def test_a_job_in_a_sweep_equals_the_job_alone(settings, tmp_path):
    swept = cl_sweeps.run(*settings, "method=er,ider", "seed=1,2")[-1]
    (alone,) = cl_sweeps.run(*settings, "method=ider", "seed=2", "hydra/launcher=basic", f"store={tmp_path / 'alone'}")
    assert (alone["name"], alone["weights_sha256"]) == (swept["name"], swept["weights_sha256"])


def test_checkpoint_frequency_changes_nothing(tiny, tmp_path):
    often = train(*tiny, "method=ider", "checkpoint_seconds=0", checkpoint=tmp_path / "checkpoint.pt")
    assert same_state(often.learner, train(*tiny, "method=ider").learner)


def test_the_record(settings, tmp_path):
    assert main(["lambda=0.5", "-m", *settings, "seed=0"]) == 0  # overrides on both sides of -m
    (run,) = Store(tmp_path / "results").runs()
    result = run.result()
    assert [result[key] for key in ("format", "method", "lambda", "seed", "buffer")] == [2, "icf", 0.5, 0, 30]
    matrix = result["accuracy_matrix"]
    assert [len(row) for row in matrix] == [1, 2, 3, 4, 5]
    assert result["final_accuracy"] == pytest.approx(np.mean(matrix[-1]))
    with np.load(run.logits) as saved:
        assert result["final_accuracy"] == pytest.approx(100 * np.mean(saved["logits"].argmax(1) == saved["labels"]))
    network = cl_sweeps.load(run.folder).network
    assert result["weights_sha256"] == work.record.weights_sha256(network)
    assert result["parameters"] == sum(parameter.numel() for parameter in network.parameters())
    assert result["settings"]["epochs"] == 2
    assert result["versions"]["torch"].startswith(torch.__version__.split("+")[0])
    assert result["hardware"]["threads"] == 1
    assert min(result["times"].values()) > 0
    assert {"forgetting", "ece", "nll", "brier"} <= result.keys()
    files = {path.name for path in run.folder.iterdir()} - {"lock"}
    assert files == {"run.json", "result.json", "history.json", "logits.npz", "weights.pt", "continuation.pt"}


def test_force_trains_again_and_keeps_the_old_result(short, tmp_path):
    (first,) = cl_sweeps.run(*short)
    (second,) = cl_sweeps.run(*short, "force=true")
    assert second["weights_sha256"] == first["weights_sha256"]
    assert second["times"] != first["times"]
    (kept,) = (tmp_path / "results").glob("superseded/*/result.json")
    assert json.loads(kept.read_text()) | {"folder": first["folder"]} == first


def test_an_edit_makes_new_runs_and_the_user_is_told(short, tmp_path, capsys, monkeypatch):
    source = "from cl_sweeps import Strategy\nclass Mine(Strategy):\n    scale = 1\n"
    mine = [*short, "+strategies.mine._target_=edited.Mine"]
    for text, count in ((source, 1), (source + "# a remark\n", 1), (source.replace("1", "22"), 2)):
        (tmp_path / "edited.py").write_text(text)
        cl_sweeps.run(*mine, config_dir=tmp_path)
        assert len(results(tmp_path / "results")) == count
        assert ("Finished before with other code: 1" in capsys.readouterr().out) == (count == 2)
    sweep = Sweep(Request(Composer(tmp_path), [*mine, "seed=1"], multirun=True))
    (tmp_path / "edited.py").write_text(source.replace("1", "333"))  # as while a job waits in a queue
    monkeypatch.setattr(worker, "imported_code", CodeReader())
    with pytest.raises(cl_sweeps.SettingError, match="changed since it was loaded"):
        sweep.run()


def test_data_is_known_by_its_content(short, tiny, tmp_path, capsys):
    assert trained(*short) == 1
    copy = shutil.copy(tiny[0].partition("=")[2], tmp_path / "copy.npz")
    assert trained(*short, f"data.path={copy}") == 0
    arrays = dict(np.load(copy))
    arrays["x_train"][0] ^= 1
    np.savez(copy, **arrays)
    assert trained(*short, f"data.path={copy}") == 1
    assert "Finished before with other data: 1" in capsys.readouterr().out


def test_dry_run_lists_jobs_and_writes_nothing(short, tmp_path, capsys):
    cl_sweeps.run(*short, "seed=1")
    before = sorted(tmp_path.rglob("*"))
    capsys.readouterr()
    assert main([*short, "seed=1,2", "dry_run=true", "-m"]) == 0
    done, pending, total = capsys.readouterr().out.splitlines()[-3:]
    assert done.startswith("done") and done.endswith("seed=1")
    assert pending.startswith("pending") and "seed=2  about" in pending
    assert total.startswith("Estimated time")
    assert sorted(tmp_path.rglob("*")) == before


def test_many_lambdas_build_one_network(short, monkeypatch):
    built = []
    monkeypatch.setattr(work, "check", built.append)
    sweep = sweep_of(*short, "lambda=range(1,40)", "seed=1,2")
    sweep.launcher.check(sweep.jobs)
    assert (len(sweep.jobs), len(built)) == (78, 1)


def test_cores_are_shared_out(short, monkeypatch):
    monkeypatch.setattr("cl_sweeps.sweep.launch.local.cpu_count", lambda **_: 8)

    def shared(*settings):
        sweep = sweep_of(*short, "workers=null", "threads=null", *settings)
        return sweep.launcher.workers, sweep.with_threads(sweep.jobs[0]).execution.threads

    assert shared() == (1, 8)
    assert shared("seed=1,2,3,4") == (4, 2)
    assert shared("seed=range(20)") == (8, 1)
    assert shared("seed=range(20)", "workers=2") == (2, 4)
    assert shared("seed=range(20)", "threads=4") == (2, 4)


@pytest.mark.parametrize("method", ["icf", "ider"])
def test_validation_images_reach_neither_training_nor_memory_nor_centroids(tiny, tmp_path, method):
    """Inverting them changes the validation scores, and nothing that was learnt."""
    settings = [*tiny, f"method={method}", "validation=0.2", "benchmark.transform.mean=[0.3]"]
    settings += ["benchmark.transform.std=[0.3]"]
    first = train(*settings)
    held = first.learner.scenario.held_out["validation"]
    assert len(held) == 40
    assert not np.isin(first.learner.memory.items, held).any()
    arrays = dict(np.load(make_job(*settings).source.path))
    arrays["x_train"][held] ^= 255
    np.savez(tmp_path / "other.npz", **arrays)
    second = train(*settings, f"data.path={tmp_path / 'other.npz'}")
    assert same_state(first.learner, second.learner)
    assert first.progress.scores["test"] == second.progress.scores["test"]
    assert first.progress.scores["validation"] != second.progress.scores["validation"]


def test_validation_metrics_are_recorded(short):
    (result,) = cl_sweeps.run(*short, "validation=0.1")
    assert [len(row) for row in result["validation"]["accuracy_matrix"]] == [1, 2]
    assert result["validation"]["nll"] != result["nll"]


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"format": 3}', "Upgrade"), ('{"format": 1}', "damaged"), ('{"form', "damaged"), ("[]", "damaged")],
)
def test_an_unreadable_result_is_refused_and_kept(short, content, message):
    (run,) = sweep_of(*short).runs
    run.folder.mkdir(parents=True)
    (run.folder / "result.json").write_text(content)
    with pytest.raises(cl_sweeps.SettingError, match=message):
        cl_sweeps.run(*short, "seed=42,43")
    assert [path.read_text() for path in run.folder.parent.glob("*/result.json")] == [content]


def test_a_later_checkpoint_is_refused_and_kept(short):
    (run,) = sweep_of(*short).runs
    run.folder.mkdir(parents=True)
    torch.save({"format": 9}, run.checkpoint)
    with pytest.raises(RuntimeError, match="format 9, which a later cl_sweeps wrote"):
        cl_sweeps.run(*short)
    assert run.checkpoint.exists()


def test_leftovers_of_a_finished_run_are_pruned(short):
    sweep = sweep_of(*short)
    sweep.run()
    (run,) = sweep.runs
    run.checkpoint.touch()
    run.write("progress", {"share": 1.0})
    assert trained(*short) == 0
    assert not run.checkpoint.exists()


@pytest.mark.parametrize("name", ["result", "failure", "progress"])
def test_progress_survives_odd_files(tmp_path, name):
    run = Store(tmp_path).run("odd")
    run.folder.mkdir(parents=True)
    monitor = Monitor({run: "odd"}, Console(quiet=True))
    for content in (b"", b"\xff", b"[]", b'{"format": 9}', b'{"format": 1}', b'{"format": 1, "share": "x"}'):
        (run.folder / f"{name}.json").write_bytes(content)
        monitor.poll()
        assert monitor.waiting
    run.write("result", make_result())
    monitor.poll()
    assert not monitor.waiting
