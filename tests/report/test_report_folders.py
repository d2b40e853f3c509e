"""Where reports are written, and when."""

import json
import re
import shutil

import pytest
from records import make_result, save, seeds_of

from cl_sweeps import report
from cl_sweeps.errors import SettingError
from cl_sweeps.report import folder
from cl_sweeps.report.__main__ import main
from cl_sweeps.report.options import Options
from cl_sweeps.report.printed import print_conclusion


@pytest.mark.parametrize("arguments", [["nowhere"], [".", "--baseline", "nope"], [".", "--only", "nope"]])
def test_bad_arguments_are_refused_by_name(tmp_path, monkeypatch, capsys, arguments):
    save(tmp_path, [make_result()])
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    assert arguments[-1] in capsys.readouterr().err


def test_a_failed_report_hides_no_result(command, tmp_path):
    (tmp_path / "report").write_text("in the way")
    status, printed = command("report=true")
    assert status == 0
    assert "icf lambda=0.1" in printed.out
    assert "their report failed" in printed.err


def contents(root):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}


def test_a_report_touches_only_its_own_files(tmp_path, no_figures):
    save(tmp_path, seeds_of("er", [10, 20]))
    others = save(tmp_path, seeds_of("ider", [30, 50]))
    section = report.write(tmp_path).parent / "quick"
    (section / "notes.md").write_text("mine")
    for run in others:
        shutil.rmtree(run.folder)
    report.write(tmp_path)
    assert not (section / "comparisons.md").exists()
    (section / "comparisons.md").write_text("mine")
    save(tmp_path, seeds_of("ider", [30, 50]))
    with pytest.raises(SettingError, match="not written by a report"):
        report.write(tmp_path)
    assert (section / "notes.md").read_text() == (section / "comparisons.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "name", "words"),
    [
        ({"only": "er,ider buffer=200"}, "report-only-er,ider_buffer=200", "only the conditions that match “er,ider"),
        ({"baseline": "ider"}, "report-baseline-ider", "with the baseline “ider”"),
        ({"validation": True}, "report-validation", "on validation images"),
        ({"older": True}, "report-older", "other versions of the code are included"),
    ],
)
def test_another_view_is_a_report_of_its_own_that_says_so(tmp_path, no_figures, options, name, words):
    for method in ("er", "ider", "der"):
        save(tmp_path, seeds_of(method, [10, 20], validated=30.0))
    main_page = report.write(tmp_path)
    before = contents(main_page.parent)
    page = report.write(tmp_path, **options)
    assert page == tmp_path / name / "index.html"
    assert contents(main_page.parent) == before
    for path in (page, *page.parent.glob("*/*.md")):
        unaffected = "baseline" in options and path.parent.name == "paper"  # it is tested against its best
        assert (words in path.read_text(encoding="utf-8")) != unaffected
    assert words not in main_page.read_text(encoding="utf-8")


def test_any_words_give_a_distinct_folder_inside_the_store():
    names = [Options(only=words).folder for words in ("a/../b", "a:..:b", "Er", "er", "er.", "ж" * 300, "猫" * 300)]
    assert len({name.lower() for name in names}) == len(names)
    assert all(re.fullmatch(r"report-[\w,.=+-]{1,90}(?<!\.)", name, re.ASCII) for name in names)


def test_a_sweep_builds_its_report_and_a_repeat_leaves_it_alone(command, tmp_path):
    page = tmp_path / "report/index.html"
    assert f"-m cl_sweeps.report {tmp_path}" in command("lambda=1")[1].out
    assert not page.exists()
    status, printed = command("lambda=1,5", "-m")
    assert (status, printed.out.splitlines()[-1]) == (0, f"Report: {page}")
    names = set(json.loads((tmp_path / "report/files.json").read_text())["files"])
    assert {f"quick/{name}.png" for name in ("objective", "gradients", "diagnostics", "accuracy_matrices")} <= names
    before = contents(page.parent)
    assert command("lambda=1,5", "-m")[1].out.splitlines()[-1] == f"Report: {page}"
    assert contents(page.parent) == before


def test_a_sweep_prints_its_conclusion_and_keeps_the_users_choices(command, tmp_path, no_figures, monkeypatch):
    def printed(*settings):
        status, output = command("method=finetune,er", *settings, "-m")
        assert (status, output.err) == (0, "")
        return " ".join(output.out.split())

    assert "leads the 2 compared" in printed("buffer=20")
    (tmp_path / "paper.yaml").write_text("names: {er: Ours}")
    assert "Ours" in printed("buffer=20")
    assert "| Ours |" in (tmp_path / "report/paper/table.md").read_text(encoding="utf-8")
    assert (tmp_path / "paper.yaml").read_text() == "names: {er: Ours}"
    monkeypatch.setattr(report, "write", None)  # a repeat writes no report
    assert "leads the 2 compared" in printed("buffer=20")


def test_only_the_conclusions_on_a_sweeps_conditions_are_printed(tmp_path, no_figures, capsys):
    results = [make_result(buffer=size) for size in range(1, 9)]
    save(tmp_path, results)
    assert main([str(tmp_path)]) == 0
    assert "The report has 3 more conclusions." in capsys.readouterr().out
    print_conclusion(tmp_path / "report", {results[7]["condition"]})
    assert re.findall(r"buffer \d", capsys.readouterr().out) == ["buffer 8"]


def test_a_repeat_repairs_a_report_that_is_broken_missing_or_stale(command, tmp_path, no_figures, monkeypatch):
    def repeat():
        status, printed = command("method=finetune", "seed=0,1", "-m")
        assert (status, printed.err) == (0, "")
        return {path: content for path, (content, _) in contents(tmp_path / "report").items()}

    def killed(path):
        path.with_name(f"{path.name}.part").write_text("half")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(folder, "atomic", killed)
        assert command("method=finetune", "seed=0,1", "-m")[0] == 130
    whole = repeat()
    assert tmp_path / "report/index.html" in whole
    assert not [path for path in whole if path.suffix == ".part"]
    for name in ("index.html", "quick/results.csv", "files.json"):
        (tmp_path / "report" / name).write_bytes(whole[tmp_path / "report" / name][:20])
        assert repeat() == whole
        (tmp_path / "report" / name).unlink()
        assert repeat() == whole
    shutil.rmtree(tmp_path / "report")
    assert repeat() == whole
    command("method=finetune", "seed=2")
    assert b"| 3 |" in repeat()[tmp_path / "report/quick/results.md"]
