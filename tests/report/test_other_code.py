"""Runs of other code are listed apart, and used only on request."""

import csv
import shutil
import sys

import pytest
from commands import ROOT, results
from records import save, seeds_of, table

from cl_sweeps import report
from cl_sweeps.errors import SettingError
from cl_sweeps.sweep.launch import worker

STRATEGY = """
from cl_sweeps import Strategy


class Mine(Strategy):
    version = {version}
"""


def test_older_runs_are_listed_apart_and_move_no_test(tmp_path, no_figures, caplog):
    save(tmp_path, seeds_of("er", [50, 62, 55]) + seeds_of("ider", [60, 70, 66]))
    before = table(tmp_path, "comparisons")
    save(tmp_path, seeds_of("er", [10, 20, 90], code="01d", finished_at="2025-01-01"))
    assert table(tmp_path, "comparisons") == before
    assert [row["accuracy"] for row in table(tmp_path, "results")] == ["55.7 ± 4.9", "65.3 ± 4.1"]
    page = report.write(tmp_path)
    for text in (caplog.text, *(path.read_text("utf-8") for path in (page, page.parent / "quick/other_code.csv"))):
        assert "trained by another version of strategies.er" in text
    newer, older, _ = (row["condition"] for row in table(tmp_path, "results", older=True))
    assert newer == "er buffer=200"
    assert older.endswith("(older)")


@pytest.mark.parametrize("option", ["only", "baseline"])
def test_words_that_match_only_older_runs_point_to_the_option(tmp_path, option):
    save(tmp_path, seeds_of("er", [50]) + seeds_of("er", [10], buffer=500, code="01d", finished_at="2025-01-01"))
    with pytest.raises(SettingError, match="Add --older"):
        report.write(tmp_path, **{option: "buffer=500"})


def test_the_report_follows_an_edit_and_its_undoing(command, tmp_path, no_figures, monkeypatch):
    (own := tmp_path / "own").mkdir()
    monkeypatch.syspath_prepend(own)

    def edit(version):
        (own / "edited_twice.py").write_text(STRATEGY.format(version=version))

    def sweep():
        settings = ["method=finetune", "+strategies.mine._target_=edited_twice.Mine", "-m"]
        status, printed = command(*settings)
        assert status == 0, printed
        with (tmp_path / "report/quick/runs.csv").open(encoding="utf-8") as file:
            return [row["folder"] for row in csv.DictReader(file)]

    edit(1)
    first = sweep()
    edit(2)
    for path in (report.write(tmp_path), tmp_path / "report/quick/results.md", tmp_path / "report/paper/table.md"):
        assert "No finished run is of the present code" in path.read_text(encoding="utf-8")
    worker.imported_code.forget([own / "edited_twice.py"])
    del sys.modules["edited_twice"]
    second = sweep()
    assert len(second) == 1
    assert second != first
    edit(1)
    assert sweep() == first
    assert "another version of edited_twice.Mine" in table(tmp_path, "other_code")[0]["reason"]


def test_runs_of_the_first_release_are_reported_until_newer_ones_exist(command, tmp_path, no_figures, caplog):
    shutil.copytree(ROOT / "tests/stores/format1/runs", tmp_path / "runs")
    (old,) = results(tmp_path)
    assert table(tmp_path, "results")[0]["accuracy"] == f"{old['final_accuracy']:.1f}"
    assert command("method=finetune", "-m")[0] == 0
    assert [row["condition"].split()[0] for row in table(tmp_path, "results")] == ["finetune"]
    assert f"-m cl_sweeps.store adopt {tmp_path}" in caplog.text
