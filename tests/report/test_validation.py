"""With validation data, choices are made on it."""

import re

import pytest
from commands import results
from records import make_result, save, seeds_of, table

from cl_sweeps import report
from cl_sweeps.report.__main__ import main


@pytest.mark.parametrize(
    ("validated", "best", "basis"), [(True, "1", "validation"), (False, "5", "test (exploratory)")]
)
def test_best_lambda_comes_from_validation_where_there_is_one(tmp_path, validated, best, basis):
    for weight, test, validation in ((1.0, 50, 60.0), (5.0, 55, 40.0)):
        save(tmp_path, seeds_of("icf", [test, test], validated=validation if validated else None, **{"lambda": weight}))
    (row,) = table(tmp_path, "best_lambda")
    assert (row["best lambda"], row["chosen on"]) == (best, basis)


def test_a_validation_report_does_not_depend_on_test_scores(tmp_path, no_figures):
    def files(store, test_scores):
        runs = [
            make_result("icf", seed, test_scores[weight] + seed, validated=40.0 + weight * seed, **{"lambda": weight})
            | {"diagnostics": [{}, {"centroid_drift": test_scores[weight]}]}
            for weight in (0, 1)
            for seed in (1, 2, 3)
        ]
        save(store, [*runs, make_result("er", accuracy=test_scores[0])])
        folder = report.write(store, validation=True).parent
        return {path.name: path.read_text() for path in (folder / "index.html", *folder.glob("quick-validation/*"))}

    found = files(tmp_path / "one/store", [10.0, 20.0])
    assert found == files(tmp_path / "other/store", [70.0, 30.0])
    assert "| icf lambda=1 buffer=200 | 3 | 42.0 ± 0.8 |" in found["results.md"]
    assert "| nearest_mean | 3 | 47.0 ± 0.8 |" in found["readouts.md"]
    assert "| 3 | +2.0 |" in found["comparisons.md"]
    assert "| 1 | 3 | 42.0 ± 0.8 | validation |" in found["best_lambda.md"]
    assert not re.search("Test scores|exploratory|flatters", found["index.html"])


def test_a_validation_report_needs_validation_data(tmp_path, capsys):
    save(tmp_path, seeds_of("er", [10, 20]))
    assert main([str(tmp_path), "--validation"]) == 2
    assert "validation=0.1" in capsys.readouterr().err


def test_progress_lines_and_tables_lead_with_validation_accuracy(command, tmp_path, no_figures):
    printed = command("method=er,finetune", "validation=0.2", "-m")[1].out
    for result in results(tmp_path):
        scores = result["validation"]["final_accuracy"], result["final_accuracy"]
        assert ": validation {:.1f}%, test {:.1f}%".format(*scores) in printed
    assert re.search(r"condition +runs +validation +accuracy", printed)
    for name in ("results", "readouts", "runs"):
        columns = list(table(tmp_path, name)[0])
        assert columns[columns.index("accuracy") - 1] == "validation"
    page = (tmp_path / "report/index.html").read_text(encoding="utf-8")
    assert page.index("comparisons of validation accuracy") < page.index("comparisons of test accuracy")
