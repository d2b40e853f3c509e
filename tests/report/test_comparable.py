"""Scores are compared, and drawn as alike, only where they measure the same thing."""

import numpy as np
import pytest
from records import pairs, save, sections_of, seeds_of, table

from cl_sweeps.report.options import Options
from cl_sweeps.report.tables import Tables

STREAM = {"validation": 0.1, "test_share": 0.2, "split_seed": 0}
CURVE = {"step": [2, 4, 6, 8], "task": [1, 1, 2, 2], "accuracy": [40.0, 80.0, 50.0, 60.0], "images": [10, 10]}
ALONG_THE_WAY = {
    "average_incremental_accuracy": 60.0,
    "anytime_accuracy": 50.0,
    "class_accuracies": [50.0] * 4,
    "curve": CURVE | {"earlier_accuracy": [None, None, 20.0, 40.0]},
}


def runs(method, content=None, stream=None, **settings):
    made = seeds_of(method, [10, 20], validated=50.0, stream=STREAM | (stream or {}), **settings)
    return [run | ALONG_THE_WAY | (content or {}) for run in made]


def on_domains(trained, tested):
    matrix = [[50.0] * (count if trained == tested else len(tested)) for count in (1, 2)]
    return {"domains": trained, "test_domains": tested, "task_classes": [4, 0], "accuracy_matrix": matrix}


def left_out(root, **options):
    """By what a pair differs in, its scores that get no test. The comparisons must hold all the others."""
    (section,) = sections_of(root, **options)
    tables = Tables(section, Options(**options))
    found = {row["differ in"]: set(row["not compared in"].split(", ")) for row in tables.one("not_comparable").rows}
    for name in ("validation", "incremental", "ECE", "anytime"):
        assert bool(tables.one(f"{name.lower()}_comparisons").rows) != any(name in one for one in found.values())
    return found


def test_held_out_domains_are_not_compared_or_drawn_as_one(tmp_path, drawn):
    for trained, tested in (("ab", "c"), ("ac", "b"), ("ca", "b")):
        save(tmp_path, runs("er", on_domains([*trained], [tested]), {"domain_order": [*trained]}))
    ((one, other),) = pairs(tmp_path)
    assert "[c,a]" in one and "[a,c]" in other
    assert not pairs(tmp_path, baseline="er buffer=200 domain_order=[a,b]")
    assert [row["scored on"] for row in table(tmp_path, "results")] == ["c", "b", "b"]
    canvas, caption = drawn(*sections_of(tmp_path))["accuracy_per_task"]
    assert [label.get_text() for label in canvas.axes.get_xticklabels()] == ["c", "b"]
    assert [line.get_xdata().tolist() for line in canvas.axes.lines] == [[1], [2], [2]]
    assert "same images" in caption and canvas.figure.legends[0].texts[0].get_text().endswith(", scored on c")


@pytest.mark.parametrize("setting", [{"stream": {"domain_order": ["b", "a"]}}, {"updates_per_batch": 3}])
def test_a_setting_that_only_one_side_gave_is_not_overlooked(tmp_path, setting):
    (name,) = setting.get("stream", setting)
    departing = [run | {"origin": run["origin"] | {"departures": [name]}} for run in runs("er", **setting)]
    save(tmp_path, departing + runs("derpp"))
    assert not pairs(tmp_path) and len(table(tmp_path, "not_compared")) == 2


def test_domains_that_follow_the_seed_still_pair(tmp_path):
    for method in ("er", "derpp"):
        for run, names in zip(runs(method), (["a", "b"], ["c", "d"]), strict=True):
            save(tmp_path, [run | on_domains(names, names)])
    assert not left_out(tmp_path) and table(tmp_path, "comparisons")[0]["n"] == "2"


@pytest.mark.parametrize(("name", "value"), [("split_seed", 1), ("test_share", 0.3)])
def test_another_share_of_the_images_is_another_test(tmp_path, name, value):
    save(tmp_path, runs("er") + runs("er", stream={name: value}))
    assert left_out(tmp_path) == {f"data.{name}": {"validation", "accuracy", "incremental", "ECE", "anytime"}}


def test_given_test_images_do_not_depend_on_the_split_seed(tmp_path):
    given = {"data_summary": {"file": None, "counts": {"train": 80, "test": 40}}}
    save(tmp_path, runs("er", given) + runs("er", given, {"split_seed": 1}))
    assert left_out(tmp_path) == {"data.split_seed": {"validation"}}


@pytest.mark.parametrize(
    ("content", "scores"),
    [
        ({"accuracy_matrix": [[10.0, 10.0]]}, set()),  # as joint training
        ({"classes": ["c", "d", "a", "b"]}, set()),
        ({"classes": ["a", "c", "b", "d"]}, {"ECE"}),
        ({"task_classes": [3, 1]}, {"ECE", "accuracy", "validation"}),
    ],
)
def test_scores_that_depend_on_the_tasks_need_the_same_ones(tmp_path, content, scores):
    save(tmp_path, runs("er") + runs("derpp", content))
    assert left_out(tmp_path) == {"split into tasks": {"incremental", "anytime", *scores}}


def test_seeds_whose_tasks_end_at_other_steps_are_averaged_by_share_of_the_task(tmp_path, drawn):
    first, second = runs("er")
    longer = {"step": [3, 4, 5, 6, 8], "task": [1, 2, 2, 2, 2], "accuracy": [60.0, 10.0, 10.0, 10.0, 10.0]}
    second["curve"] = CURVE | longer | {"earlier_accuracy": [None, 0.0, 0.0, 0.0, 0.0]}
    save(tmp_path, [first, second])
    figures = drawn(*sections_of(tmp_path))
    canvas, caption = figures["anytime_accuracy"]
    line, change = canvas.axes.lines
    assert line.get_xydata() == pytest.approx(np.array([[1, 70], [1.5, 30], [1.6, 31], [2, 35]]))
    assert change.get_xdata()[0] == 1 and "one unit wide" in caption
    earlier = figures["stability_gap"][0].axes.lines[0]
    assert earlier.get_ydata()[1:] == pytest.approx([70, 28, 16, 10, 12, 20])
