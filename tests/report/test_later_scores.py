"""Runs that are already stored get the scores that their files allow, and stay as they are."""

import shutil
from statistics import fmean

import numpy as np
import pytest
from commands import ROOT
from records import table

import cl_sweeps
from cl_sweeps.store.layout import Store
from cl_sweeps.store.summary import scored_result


@pytest.fixture(params=["format1", "format2"])
def run(request, tmp_path):
    store = Store(shutil.copytree(ROOT / "tests/stores" / request.param, tmp_path / "store"))
    return next(run for run in store.runs() if run.finished)


def files(run):
    return {path: path.read_bytes() for path in run.folder.parents[1].rglob("*") if path.is_file()}


def test_they_come_from_the_logits_and_the_scores_after_each_task(run):
    before = files(run)
    with np.load(run.logits) as stored:
        ranked, labels = np.argsort(-stored["logits"], axis=1, kind="stable"), stored["labels"]
    top5 = 100 * fmean(label in row[:5] for row, label in zip(ranked, labels, strict=True))
    recalls = [100 * (ranked[labels == label, 0] == label).mean() for label in range(10)]
    incremental = fmean(map(fmean, run.result()["accuracy_matrix"]))  # the tasks are of one size

    row = cl_sweeps.results(run.folder.parents[1]).iloc[0]
    assert (row["top5_accuracy"], row["average_incremental_accuracy"]) == pytest.approx((top5, incremental))
    assert row["class_accuracies"] == pytest.approx(dict(zip(run.result()["classes"], recalls, strict=True)))
    shown = table(run.folder.parents[1], "results")[0]
    assert (shown["top-5"], shown["incremental"]) == (f"{top5:.1f}", f"{incremental:.1f}")
    assert files(run) == before


def test_logits_are_read_once_unless_they_change(run, monkeypatch):
    first = scored_result(run)
    with monkeypatch.context() as patch:
        patch.delattr(np, "load")
        assert scored_result(run) == first
    run.logits.write_bytes(run.logits.read_bytes()[:100])
    assert "top5_accuracy" not in scored_result(run)


def test_without_logits_they_get_what_the_result_allows(run):
    expected = scored_result(run)["average_incremental_accuracy"]
    run.logits.unlink()
    found = scored_result(run)
    assert found["average_incremental_accuracy"] == expected and "class_accuracies" not in found
