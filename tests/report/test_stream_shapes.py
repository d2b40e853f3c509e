"""Every kind of stream gets the scores, tables and figures that have a meaning for it, and no others."""

import re
from statistics import fmean

import numpy as np
import pytest
from commands import results
from records import save, sections_of, seeds_of, table
from rich.console import Console

import cl_sweeps
from cl_sweeps.data.sources import QUICK
from cl_sweeps.report.options import Options
from cl_sweeps.report.tables import Tables
from cl_sweeps.sweep.console.table import closing_table

QUIET = ["device=cpu", "threads=1", "workers=1", "wandb.mode=disabled", "report=false"]
SMALL = ["benchmark=custom", "backbone=mlp", "epochs=1", "batch_size=16", "buffer=12"]


def write(path, labels, domains=None):
    """Some of the bundled images; `domains` has the names of the training domains and of the test domains."""
    arrays = {}
    with np.load(QUICK) as sample:
        for number, split in enumerate(("train", "test")):
            every = sample[f"y_{split}"]
            rows = np.concatenate([np.flatnonzero(every == label)[:12] for label in labels])
            arrays |= {f"x_{split}": sample[f"x_{split}"][rows], f"y_{split}": every[rows].astype(str)}
            if domains:
                arrays[f"domain_{split}"] = np.resize(domains[number], len(rows))
    np.savez(path, **arrays)
    return f"data.path={path}"


def tick_names(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_a_domain_stream_is_named_by_its_domains(command, tmp_path, drawn):
    status, printed = command("benchmark=quick_domains", "method=finetune,joint", "report=false", "-m")
    assert status == 0, printed
    assert "forward transfer" in printed.out and "task-IL" not in printed.out and "uneven" not in printed.out
    finetune, joint = sorted(results(tmp_path), key=lambda result: result["method"])
    names = finetune["domains"]
    assert len(names) == 3 and finetune["test_domains"] == names == joint["test_domains"]
    assert finetune["task_share"] == [] and all(task["task_il_accuracy"] is None for task in finetune["after_task"])
    assert finetune["forward_transfer"] is not None
    assert [joint[name] for name in ("forgetting", "forward_transfer", "average_incremental_accuracy")] == [None] * 3
    with np.load(tmp_path / "runs" / finetune["name"] / "logits.npz") as stored:
        right = 100 * (stored["logits"].argmax(axis=1) == stored["labels"])
        by_domain = [right[stored["domains"] == number].mean() for number in range(3)]
    assert by_domain == pytest.approx(finetune["accuracy_matrix"][-1])
    assert [table(tmp_path, "domains")[0][f"on {name}"] for name in names] == [f"{one:.1f}" for one in by_domain]

    figures = drawn(*sections_of(tmp_path))
    assert "recency_bias" not in figures
    first, second = figures["accuracy_matrices"][0].panels
    assert tick_names(first.xaxis) == tick_names(first.yaxis) == names
    assert second.images[0].get_array().mask.all(axis=1).tolist() == [True, True, False]


def test_made_domains_keep_the_logits_of_one_readout(command, tmp_path):
    command("benchmark=quick_domains", "method=ider", "tasks=2")
    (result,) = results(tmp_path)
    with np.load(tmp_path / "runs" / result["name"] / "logits.npz") as stored:
        assert len(result["readouts"]) > 1 and set(stored) == {"format", "logits", "labels", "domains"}


def test_other_test_domains_give_a_rectangle_and_no_forgetting(tmp_path, drawn):
    data = write(tmp_path / "data.npz", range(3), (["a", "b", "c"], ["$x$", "y"]))
    settings = [*SMALL, *QUIET, "scenario=domains", "method=er", "validation=0.25", "eval_steps=1"]
    (result,) = cl_sweeps.run(data, *settings, f"store={tmp_path}")
    assert np.shape(result["accuracy_matrix"]) == (3, 2) and result["anytime_accuracy"] is not None
    undefined = ("forgetting", "backward_transfer", "forward_transfer", "min_accuracy", "top5_accuracy")
    assert [result[name] for name in undefined] == [None] * 5

    figures = drawn(*sections_of(tmp_path))
    assert not {"forgetting_per_task", "stability_gap"} & figures.keys()
    matrix = figures["accuracy_matrices"][0].axes
    assert (tick_names(matrix.yaxis), tick_names(matrix.xaxis)) == (["a", "b", "c"], ["$x$", "y"])
    assert matrix.images[0].get_array().tolist() == result["accuracy_matrix"]
    assert figures["accuracy_over_tasks"][0].axes.lines[0].get_xdata().tolist() == [1, 2, 3]
    assert list(table(tmp_path, "domains", validation=True)[0]) == ["condition", "n", "on training domains"]


def test_a_continued_run_is_scored_on_its_new_data_and_says_so(tmp_path, drawn):
    (first,) = cl_sweeps.run(
        write(tmp_path / "first.npz", range(4)), *SMALL, *QUIET, "method=er", "tasks=2", f"store={tmp_path / 'first'}"
    )
    more = write(tmp_path / "more.npz", range(4, 8))
    (result,) = cl_sweeps.run(f"start_from={first['folder']}", more, *QUIET, "tasks=2", f"store={tmp_path}")
    assert result["earlier_tasks"] == 2 and result["class_accuracies"][:4] == [None] * 4
    assert result["balanced_accuracy"] == pytest.approx(fmean(result["class_accuracies"][4:]))
    assert result["task_il_accuracy"] >= result["final_accuracy"]

    (section,) = sections_of(tmp_path)
    shown = Tables(section, Options()).one("results")
    assert "new data's test images only" in shown.caption and "balanced" not in shown.columns
    assert table(tmp_path, "classes")[0]["classes"] == "4"
    figures = drawn(section)
    assert "recency_bias" not in figures and "white row" in figures["confusion"][1]
    for name in ("accuracy_over_tasks", "accuracy_per_task"):
        assert figures[name][0].axes.lines[0].get_xdata().tolist() == [3, 4]


def test_evaluations_during_training_are_compared_only_at_one_spacing(command, tmp_path, drawn):
    status, printed = command("method=finetune,er", "eval_steps=1,2", "tasks=2", "report=false", "-m")
    assert status == 0 and "min-ACC" in printed.out and "stability gap" in printed.out
    result = next(one for one in results(tmp_path) if (one["method"], one["settings"]["eval_steps"]) == ("er", 1))
    with np.load(tmp_path / "runs" / result["name"] / "curves.npz") as curves:
        assert curves["step"].tolist() == list(range(1, result["steps"] + 1))
        assert result["anytime_accuracy"] == pytest.approx(np.nanmean(curves["accuracies"], axis=1).mean())
        assert result["min_accuracy"] == curves["accuracies"][curves["task"] == 2, 0].min()
        boundary = curves["step"][curves["task"] == 1][-1]

    assert len(table(tmp_path, "online")) == len(table(tmp_path, "comparisons")) == 4
    compared = table(tmp_path, "min_accuracy_comparisons")
    spacings = [re.findall(r"eval_steps=(\d)", row["condition"] + row["against"]) for row in compared]
    assert spacings == [["1", "1"], ["2", "2"]]
    canvas, caption = drawn(*sections_of(tmp_path))["stability_gap"]
    er, line = canvas.axes.lines[2], canvas.axes.lines[-1]
    assert min(er.get_ydata()[2:]) == result["min_accuracy"] and er.get_xdata()[0] == boundary == line.get_xdata()[0]
    assert "not comparable" in caption


def test_domains_that_follow_the_seed_are_averaged_by_name_or_by_place(tmp_path):
    for method, names in (("er", (["a", "b"], ["b", "a"])), ("ider", (["a", "b"], ["c", "d"]))):
        for run, own in zip(seeds_of(method, [1, 2]), names, strict=True):
            save(tmp_path, [run | {"domains": own, "test_domains": own, "accuracy_matrix": [[run["seed"]], [10, 30]]}])
    er, ider = table(tmp_path, "domains")
    assert (er["on a"], ider["on domain 1"]) == ("20.0 ± 10.0", "10.0 ± 0.0")


@pytest.mark.parametrize("classes", [10, 1000])
def test_the_figures_of_classes_stay_small(tmp_path, drawn, classes):
    names = [f"class {number}" for number in range(classes)]
    (result,) = seeds_of("er", [50])
    (run,) = save(tmp_path, [result | {"classes": names, "class_accuracies": [50.0] * classes}])
    labels = np.arange(classes)
    np.savez(run.logits, labels=labels, logits=np.eye(classes, dtype=np.float32)[np.minimum(labels, classes // 2)])
    canvas, caption = drawn(*sections_of(tmp_path))["confusion"]
    shares = canvas.axes.images[0].get_array()
    side = min(classes, 100)
    assert shares.shape == (side, side) and shares[0, 0] == shares[-1, side // 2] == 100
    assert (tick_names(canvas.axes.yaxis) == names, "merges 10" in caption) == (classes == 10, classes == 1000)


def test_further_scores_get_a_second_closing_table_only_where_one_would_be_wide(tmp_path, capsys):
    few = {"average_incremental_accuracy": 60.0}
    many = few | dict.fromkeys(("top5_accuracy", "anytime_accuracy", "min_accuracy", "stability_gap"), 50.0)
    for scores, tables in ((few, 1), (many, 2)):
        runs = save(tmp_path, [run | scores for run in seeds_of("er", [11, 33])])
        Console(width=200).print(closing_table(dict.fromkeys(runs, "er")))
        printed = capsys.readouterr().out
        assert printed.count("condition") == tables and max(map(len, printed.splitlines())) <= 100
