"""What the tables hold."""

import pytest
from records import make_result, save, seeds_of, table
from rich.console import Console

from cl_sweeps import report
from cl_sweeps.errors import SettingError
from cl_sweeps.report.records import Reader
from cl_sweeps.store.layout import Store
from cl_sweeps.store.summary import summary_rows
from cl_sweeps.sweep.console.table import closing_table


def test_deviation_is_of_the_population_unless_asked(tmp_path):
    save(tmp_path, seeds_of("er", [10, 20, 60]))
    assert table(tmp_path, "results")[0]["accuracy"] == "30.0 ± 21.6"
    assert table(tmp_path, "results", sample=True)[0]["accuracy"] == "30.0 ± 26.5"
    assert [row["accuracy"] for row in table(tmp_path, "readouts")] == ["30.0 ± 21.6", "35.0 ± 21.6"]


def test_seeds_without_a_result_are_visible(tmp_path):
    done, failed, unfinished = seeds_of("er", [10, 20, 60])
    save(tmp_path, [done, make_result("icf", 7)])
    save(tmp_path, [failed, unfinished], "run")[0].write("failure", {"message": "the loss is not finite"})
    row = table(tmp_path, "results")[0]
    assert (row["n"], row["accuracy"]) == ("1", "10.0")
    assert row["seeds missing"] == "failed: 1; unfinished: 2; not run: 7"
    assert table(tmp_path, "runs")[1]["status"] == "failed: the loss is not finite"


def test_a_copied_run_is_not_counted_twice(tmp_path):
    save(tmp_path, [make_result(), make_result() | {"name": "copy"}])
    with pytest.raises(SettingError, match="count twice"):
        table(tmp_path, "results")


def test_gradients_are_averaged_from_the_second_task(tmp_path):
    (run,) = save(tmp_path, [make_result()])
    rows = [{"step": 1, "task": 1, "grad_norm/ce": 100.0}]
    rows += [{"step": 2, "task": 2, "grad_norm/ce": 2.0, "grad_norm/x": x, "grad_cosine/x": -0.5} for x in (3.0, 5.0)]
    run.write("history", {"rows": rows})
    (row,) = table(tmp_path, "gradients")
    assert (row["term"], row["norm"], row["norm / that of ce"], row["cosine with ce"]) == (
        "x",
        "4.000",
        "2.000",
        "−0.50",
    )


@pytest.mark.parametrize("content", ["", '{"format": 1, "fin', "[]", '{"format": 1}', '{"format": 99}'])
def test_a_damaged_file_is_named_and_the_rest_reported(tmp_path, no_figures, caplog, content):
    _, damaged, last = save(tmp_path, seeds_of("er", [10, 20, 30]))
    (damaged.folder / "result.json").write_text(content)
    (last.folder / "history.json").write_text(content)
    page = report.write(tmp_path).read_text()
    assert "20.0 ± 10.0" in page
    for name in (f"runs/{damaged.name}/result.json", f"runs/{last.name}/history.json"):
        assert name in page
        assert name in caplog.text


def test_tables_name_the_readout_where_rows_differ_in_it(tmp_path):
    runs = save(tmp_path, seeds_of("er", [10, 20]))
    assert "readout" not in table(tmp_path, "results")[0]
    runs += save(tmp_path, seeds_of("icarl", [30, 50], readout="nearest_mean"))
    assert [row["readout"] for row in table(tmp_path, "results")] == ["linear", "nearest_mean"]
    (row,) = table(tmp_path, "comparisons")
    assert (row["readout"], row["against readout"]) == ("nearest_mean", "linear")
    closing = summary_rows({run: run.result()["method"] for run in runs})
    assert [row["readout"] for row in closing] == ["linear", "nearest_mean"]


def test_other_devices_and_libraries_are_said_in_words(tmp_path, capsys):
    elsewhere = {"hardware": {"device": "H100"}, "versions": {"cl_sweeps": "1.1", "torch": "2.12.0"}}
    first, second = seeds_of("er", [10, 20])
    runs = save(tmp_path, [first, second | elsewhere])
    save(tmp_path, [run | elsewhere for run in seeds_of("ider", [30, 50])])
    mixed, alike = table(tmp_path, "results")
    assert mixed["seeds differ in"] == "device: CPU (Xeon) and H100; torch: 2.11.0 and 2.12.0"
    assert (alike["device"], alike["seeds differ in"]) == ("H100", "")
    (row,) = table(tmp_path, "comparisons")
    assert row["runs differ in"] == "device: H100 against CPU (Xeon) and H100; torch: 2.12.0 against 2.11.0 and 2.12.0"
    Console(width=200).print(closing_table(dict.fromkeys(runs, "er")))
    assert "The seeds of er differ in device: CPU (Xeon) and H100" in capsys.readouterr().out


def test_a_comparison_across_precisions_says_so(tmp_path):
    save(tmp_path, seeds_of("er", [10, 20]) + seeds_of("er", [11, 23], precision="bf16"))
    assert table(tmp_path, "comparisons")[0]["runs differ in"] == "precision: fp32 against bf16"


def test_a_measure_that_was_not_finite_costs_only_itself(tmp_path, no_figures):
    runs = save(tmp_path, [run | {"diagnostics": [{}, {"lost": None, "kept": 2.0}]} for run in seeds_of("er", [1, 2])])
    runs[0].write("history", {"rows": [{"step": 1, "task": 2, "diagnostic/lost": None, "diagnostic/kept": 4.0}]})
    assert not Reader(Store(tmp_path)).problems
    assert table(tmp_path, "diagnostics") == [{"condition": "er buffer=200", "n": "2", "kept": "3.000 ± 1.000"}]
