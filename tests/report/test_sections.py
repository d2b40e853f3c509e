"""Each data set has a section, which names it and says how it differs from the others."""

import shutil

import numpy as np
import pytest
from commands import ROOT
from records import make_result, save, sections_of

from cl_sweeps import report
from cl_sweeps.store.labels import labels
from cl_sweeps.store.layout import Store


def on_data(digest, file, **changes):
    summary = {"file": file, "counts": {"train": 1000, "test": 200, "validation": 0}, "shape": [8, 8, 3], "classes": 4}
    summary |= {"class_names": "0", "validation": None}
    return make_result() | {
        "name": digest + file,
        "condition": digest,
        "data": digest,
        "data_summary": summary | changes,
    }


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "other pixels or labels"),
        ({"shape": [16, 16, 1]}, "shape: 16×16×1 against 8×8×3"),
        ({"classes": 6}, "classes: 6 against 4"),
        ({"counts": {"train": 1500, "test": 200}}, "training images: 1,500 against 1,000"),
    ],
)
def test_sections_are_named_by_their_files_and_differ_in_words(tmp_path, no_figures, changes, words):
    save(tmp_path, [on_data("f" * 64, "a.npz"), on_data("0" * 64, "b.npz", **changes)])
    first, second = sections_of(tmp_path)
    assert (first.title, second.title, second.name) == ("quick, data=a.npz", "quick, data=b.npz", "quick-b_npz")
    assert words in report.write(tmp_path).read_text(encoding="utf-8")
    assert [section.title for section in sections_of(tmp_path, only="data=b.npz")] == [second.title]


def test_two_files_of_one_name_stay_apart(tmp_path):
    runs = [on_data("1" * 64, "a.npz"), on_data("2" * 64, "a.npz")]
    save(tmp_path, runs)
    assert [section.name for section in sections_of(tmp_path)] == ["quick-a_npz_11111111", "quick-a_npz_22222222"]
    assert [label.split()[-1] for label in labels(runs).values()] == ["data=a.npz@11111111", "data=a.npz@22222222"]


def test_a_sweep_over_files_names_them(command, tiny, tmp_path, no_figures):
    source = tiny[0].removeprefix("data.path=")
    with np.load(source) as data:
        np.savez(tmp_path / "darker.npz", **{**data, "x_train": data["x_train"] // 2})
    printed = command("method=finetune", f"data.path={source},{tmp_path / 'darker.npz'}", "-m")[1].out
    assert "done finetune data=darker.npz" in printed
    assert [section.title for section in sections_of(tmp_path)] == ["quick, data=darker.npz", "quick, data=tiny.npz"]


@pytest.mark.parametrize("path", ["/data/pets.npz", "C:\\data\\pets.npz"])
def test_a_run_of_the_first_release_names_its_file_too(tmp_path, path):
    (run,) = Store(shutil.copytree(ROOT / "tests/stores/format1", tmp_path / "store")).runs()
    planned = run.read("run")
    run.write("run", planned | {"source": planned["source"] | {"path": path}})
    assert sections_of(tmp_path / "store")[0].title == "quick, data=pets.npz"
