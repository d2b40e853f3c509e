"""Where tasks or classes are uneven, two other accuracies stand beside the mean over tasks."""

import re
import shutil

import numpy as np
import pytest
from commands import ROOT
from records import save, seeds_of, table
from rich.console import Console

from cl_sweeps.store.layout import Store
from cl_sweeps.sweep.console.table import closing_table


def from_logits(run):
    """Accuracy over all images, and the mean of the classes' recalls."""
    with np.load(run.logits) as stored:
        right, classes = stored["logits"].argmax(axis=1) == stored["labels"], stored["labels"]
    recalls = [right[classes == label].mean() for label in np.unique(classes)]
    return f"{100 * right.mean():.1f}", f"{100 * np.mean(recalls):.1f}"


@pytest.fixture
def lopsided(tmp_path):
    """Settings for noise in two classes of 95 to 5."""
    images = np.random.default_rng(0).integers(0, 256, (200, 16, 16, 1), np.uint8)
    classes = (np.arange(100) >= 95).astype(int)
    np.savez(tmp_path / "noise.npz", x_train=images[:100], y_train=classes, x_test=images[100:], y_test=classes)
    return ["benchmark=custom", f"data.path={tmp_path / 'noise.npz'}", "tasks=1"]


@pytest.mark.parametrize("uneven", ["tasks", "classes"])
def test_both_are_in_the_progress_line_the_closing_table_and_the_report(command, tmp_path, lopsided, uneven):
    status, printed = command("method=finetune", *(lopsided if uneven == "classes" else ["tasks=[9,1]"]))
    assert status == 0, printed
    (run,) = Store(tmp_path).runs()
    overall, balanced = from_logits(run)
    assert f"%, all images {overall}%, balanced {balanced}%" in printed.out
    assert re.search(rf"1/1 +[\d.]+ +{overall} +{balanced} ", printed.out)
    (row,) = table(tmp_path, "results")
    assert (row["all images"], row["balanced"]) == (overall, balanced)
    assert row["accuracy"] != balanced


def test_even_data_has_no_such_columns(command, tmp_path):
    assert "all images" not in command("method=finetune")[1].out
    assert "balanced" not in table(tmp_path, "results")[0]


def test_a_run_of_the_first_release_gets_them_from_its_logits(tmp_path):
    (run,) = Store(shutil.copytree(ROOT / "tests/stores/format1", tmp_path / "store")).runs()
    assert "balanced" not in table(tmp_path / "store", "results")[0]
    with np.load(run.logits) as stored:
        rows = [*range(len(stored["labels"])), *[0] * 30]
        arrays = {
            name: stored[name][rows] if name.startswith(("logits", "labels")) else stored[name] for name in stored
        }
    np.savez(run.logits, **arrays)
    (row,) = table(tmp_path / "store", "results")
    assert (row["all images"], row["balanced"]) == from_logits(run)
    run.logits.write_bytes(run.logits.read_bytes()[:100])
    assert table(tmp_path / "store", "results")[0]["accuracy"] == row["accuracy"]


def test_balanced_accuracy_is_compared_too(tmp_path):
    for method, accuracy, balanced in (("er", 95, 50.0), ("ider", 90, 80.0)):
        uneven = {"test_counts": [95, 5], "balanced_accuracy": balanced}
        save(tmp_path, [run | uneven for run in seeds_of(method, [accuracy] * 2)])
    assert [table(tmp_path, name)[0]["gap"] for name in ("comparisons", "balanced_comparisons")] == ["−5.0", "+30.0"]


def test_a_narrow_terminal_cuts_no_number(tmp_path, capsys):
    runs = save(tmp_path, [run | {"task_classes": [3, 1]} for run in seeds_of("er", [11, 33], validated=44.0)])
    Console(width=80).print(closing_table(dict.fromkeys(runs, "er")))
    printed = capsys.readouterr().out
    assert (printed.count("22.0 ± 11.0"), printed.count("44.0 ± 0.0"), "…" in printed) == (3, 3, False)
