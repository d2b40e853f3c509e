"""Runs on an encoder's features are kept apart from others, and one result repeated is not several."""

import pytest
from commands import results
from records import save, sections_of, seeds_of, table
from rich.console import Console

import cl_sweeps
from cl_sweeps import report
from cl_sweeps.sweep.console.table import closing_table


def test_each_encoding_has_a_section_of_its_own(tmp_path):
    for name, weights, preprocess in (
        ("vit", 1, "model"),
        ("vit", 1, "pilot"),
        ("a.pt", 2, "model"),
        ("a.pt", 3, "model"),
    ):
        card = {"name": name, "weights": weights, "resize": preprocess}
        for method in ("er", "ider"):
            runs = seeds_of(method, [50, 60], encoder=name, preprocess=preprocess, lr=weights / 10)
            save(tmp_path, [run | {"encoder": card} for run in runs])
    save(tmp_path, seeds_of("finetune", [10, 20]))
    sections = sections_of(tmp_path)
    assert [len(section.conditions) for section in sections] == [1, 2, 2, 2, 2]
    assert len({section.title for section in sections}) == 5 and sections[0].name == "quick"
    assert "quick, encoder=vit, preprocess=pilot" in [section.title for section in sections]


def closed_form(method, accuracies, **changes):
    return [run | {"steps": 0} | changes for run in seeds_of(method, accuracies)]


def test_rounding_between_seeds_is_no_evidence(tmp_path, capsys, no_figures):
    runs = save(tmp_path, closed_form("er", [80, 80 + 1e-6, 80 + 3e-6]))
    save(tmp_path, closed_form("slda", [85] * 3))
    assert [row["accuracy"] for row in table(tmp_path, "results")] == ["80.0", "85.0"]
    for name in ("comparisons", "ece_comparisons"):
        (row,) = table(tmp_path, name)
        assert row["verdict"] == "one result each" and "adjusted p" not in row
    assert "With 3 seeds" not in report.write(tmp_path).read_text()
    Console(width=200).print(closing_table(dict.fromkeys(runs, "er")))
    printed = capsys.readouterr().out
    assert "± 0.0" not in printed and "one result repeated" in printed


def test_what_does_vary_with_the_seed_keeps_its_deviation(tmp_path):
    save(tmp_path, closed_form("er", [80] * 3))
    save(tmp_path, closed_form("ranpac", [88, 89, 90]))
    save(tmp_path, [run | {"nll": run["seed"] / 2} for run in seeds_of("ider", [70] * 3)])  # a tie by chance
    assert [row["accuracy"] for row in table(tmp_path, "results")] == ["80.0", "70.0 ± 0.0", "89.0 ± 0.8"]
    assert [row["verdict"] for row in table(tmp_path, "comparisons")] == ["no spread to test", "higher"]


def test_a_method_without_steps_is_recorded_and_drawn(on_features, tmp_path, drawn):
    timm = pytest.importorskip("timm")
    cl_sweeps.run(*on_features, "method=ncm", "seed=1,2", "workers=1", f"store={tmp_path}")
    result = results(tmp_path)[0]
    assert (result["encoder"]["name"], result["versions"]["timm"]) == ("small_vit.pt", timm.__version__)
    (row,) = table(tmp_path, "results")
    assert row["n"] == "2" and "±" not in row["accuracy"] and "ms a step" not in row
    figures = drawn(*sections_of(tmp_path))
    assert "confusion" in figures and "objective" not in figures
