"""Stores that earlier releases wrote open, whole, in this one. Add a store for each format, and never remake one."""

import shutil

import numpy as np
import pytest
from commands import ROOT, job_list
from helpers import train

import cl_sweeps
from cl_sweeps import report
from cl_sweeps.data.sources import QUICK
from cl_sweeps.report.records import Reader
from cl_sweeps.store.layout import FORMAT, Store
from cl_sweeps.store.searches import stored_searches


@pytest.fixture(params=[*(f"format{number}" for number in range(1, FORMAT + 1)), "format1_to_adopt"])
def store(request, tmp_path):
    """Each has a finished run of ICF. That of format1 is on the `tiny` fixture's images, and the others on quick."""
    return Store(shutil.copytree(ROOT / "tests/stores" / request.param, tmp_path / request.param))


def icf_run(store):
    (run,) = (run for run in store.runs() if run.name.startswith("icf"))
    return run


def test_its_report_is_whole(store):
    assert not Reader(store).problems
    folder = report.write(store.root).parent / "quick"
    accuracy = icf_run(store).read("result")["final_accuracy"]
    assert f"| 1 | {accuracy:.1f} |" in (folder / "results.md").read_text(encoding="utf-8")
    assert {"objective.png", "gradients.md", "diagnostics.md"} <= {path.name for path in folder.iterdir()}


def test_its_model_gives_the_logits_that_it_stored(store, tiny):
    run = icf_run(store)
    images = tiny[0].removeprefix("data.path=") if store.root.name == "format1" else QUICK
    with np.load(images) as data, np.load(run.logits) as stored:
        logits = cl_sweeps.load(run.folder).logits(data["x_test"])
        np.testing.assert_allclose(logits, stored["logits"], atol=1e-4)


@pytest.mark.parametrize("name", ["format1_to_adopt", "format2", "release_0.3.0"])
def test_its_checkpoint_resumes_to_the_unbroken_result(name, tmp_path):
    (run,) = (run for run in Store(ROOT / "tests/stores" / name).runs() if run.checkpoint.exists())
    settings = run.read("run")["overrides"]
    resumed = train(*settings, checkpoint=shutil.copy(run.checkpoint, tmp_path / "checkpoint.pt"))
    assert resumed.progress.resumes == 1
    logits = [loop.final["test"].logits["linear"] for loop in (resumed, train(*settings))]
    np.testing.assert_allclose(*logits, atol=1e-3)  # its start was trained on another processor


@pytest.mark.parametrize("method", ["slda", "derpp"])
def test_a_run_of_release_0_3_0_predicts_and_can_be_continued(method, tiny, tmp_path):
    """Its weights.pt has format 3. `slda` has an encoder, whose weights are in the store."""
    store = Store(shutil.copytree(ROOT / "tests/stores/release_0.3.0", tmp_path / "store"))
    (run,) = (run for run in store.runs() if run.name.startswith(method))
    with np.load(QUICK) as data, np.load(run.logits) as stored:
        logits = cl_sweeps.load(run.folder).logits(data["x_test"][:50])
        np.testing.assert_allclose(logits, stored["logits"][:50], atol=0.02)
    quiet = [setting for setting in tiny if setting.startswith(("data.", "device", "threads", "wandb", "report"))]
    (continued,) = cl_sweeps.run(f"start_from={run.folder}", *quiet, f"store={store.root}")
    assert (continued["earlier_tasks"], continued["classes"][:10]) == (2, run.result()["classes"])
    assert not Reader(store).problems


@pytest.mark.parametrize("method", ["best", "clser"])
@pytest.mark.parametrize("name", ["weights3", "weights4"])
def test_a_moving_average_predicts_as_it_did(name, method):
    """Format 3 of weights.pt held three networks for these methods, and format 4 holds two."""
    (run,) = (run for run in Store(ROOT / "tests/stores" / name).runs() if run.name.startswith(method))
    with np.load(QUICK) as data, np.load(run.logits) as stored:
        np.testing.assert_allclose(cl_sweeps.load(run.folder).logits(data["x_test"]), stored["logits"], atol=1e-4)


def test_best_goes_on_alike_from_either_format_of_its_weights(tiny, tmp_path):
    quiet = [setting for setting in tiny if setting.startswith(("data.", "device", "threads", "wandb", "report"))]
    found = []
    for name in ("weights3", "weights4"):
        (folder,) = (ROOT / "tests/stores" / name).glob("runs/best-*")
        (result,) = cl_sweeps.run(f"start_from={folder}", *quiet, f"store={tmp_path / name}")
        found.append([result["weights_sha256"], result["readouts"]])
    assert found[0] == found[1]


def test_a_search_of_release_0_4_0_is_read_and_reported(tmp_path):
    store = Store(shutil.copytree(ROOT / "tests/stores/release_0.4.0_tuned", tmp_path / "store"))
    (search,) = stored_searches(store)
    for trial in search.trials:
        stop = len(trial.accuracies)
        assert store.trial(trial.runs[0], stop).scores().accuracies[:stop] == trial.accuracies
    folder = report.write(store.root).parent
    assert "3 trials" in (folder / "paper/table.md").read_text(encoding="utf-8")
    (job,) = job_list(f"study={store.root / 'winners.yaml'}").jobs
    assert job.settings.lr == search.trials[search.winner].values["lr"]
