"""Stores that earlier releases wrote open, whole, in this one. Add a store for each format, and never remake one."""

import shutil

import numpy as np
import pytest
from commands import ROOT

import cl_sweeps
from cl_sweeps import report
from cl_sweeps.report.records import Reader
from cl_sweeps.store.layout import Store


@pytest.fixture(params=[1])
def store(request, tmp_path):
    """One run on the images of the `tiny` fixture."""
    return Store(shutil.copytree(ROOT / f"tests/stores/format{request.param}", tmp_path / "store"))


def test_its_report_is_whole(store):
    (run,) = store.runs()
    assert not Reader(store).problems
    folder = report.write(store.root).parent / "quick"
    assert f"| 1 | {run.result()['final_accuracy']:.1f} |" in (folder / "results.md").read_text(encoding="utf-8")
    assert {"objective.png", "gradients.md", "diagnostics.md"} <= {path.name for path in folder.iterdir()}


def test_its_model_gives_the_logits_that_it_stored(store, tiny):
    (run,) = store.runs()
    with np.load(tiny[0].removeprefix("data.path=")) as data, np.load(run.logits) as stored:
        logits = cl_sweeps.load(run.folder).logits(data["x_test"])
        np.testing.assert_allclose(logits, stored["logits"], atol=1e-4)
