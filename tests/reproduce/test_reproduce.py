import csv
import json
import os
import re
import subprocess

import numpy as np
import pytest
from commands import ROOT, composer, reference, results
from records import make_result, save, sections_of, seeds_of
from slurm_site import open_site

from cl_sweeps.config.presets import make_settings
from cl_sweeps.config.request import Request
from cl_sweeps.errors import SettingError
from cl_sweeps.report import figures
from cl_sweeps.reproduce import docs
from cl_sweeps.reproduce.__main__ import default_scale, main
from cl_sweeps.reproduce.record import record
from cl_sweeps.reproduce.studies import choose
from cl_sweeps.reproduce.verdicts import judge

WHOLE = {"steps": 31_300, "reliability": {"count": [10_000], "confidence": [0.9], "accuracy": [0.2]}}


def paper_runs(accuracies, *overrides, **facts):
    """Made-up results of the ICF paper's replay, whose published figure is 23.1 ± 2.5."""
    job = composer().compose(["benchmark=cifar10_icf", "method=replay", *overrides])
    settings = make_settings(job, "bf16")[0].plain()
    del settings["seed"]
    return [run | WHOLE | facts for run in seeds_of(settings.pop("method"), accuracies, **settings)]


def judged(root, scale="full"):
    table = judge(choose("icf")[0], scale, sections_of(root), composer())
    return {row["condition"]: row["verdict"] for row in table.rows}


def test_the_icf_study_is_the_papers_27_runs():
    jobs = Request(composer(), ["study=icf"], multirun=True).jobs
    assert len({tuple(job.overrides) for job in jobs}) == 27


@pytest.mark.parametrize("study", choose(), ids=lambda study: study.name)
def test_each_published_figure_belongs_to_one_condition(study):
    found = [figure.when for overrides in study.conditions(composer()) if (figure := study.figure(overrides))]
    assert sorted(found) == sorted(figure.when for figure in study.published)


def test_published_figures_are_those_of_the_sources():
    with reference("reference/published.csv").open() as file:
        known = {float(row["mean"]) for row in csv.DictReader(file) if "unverified" not in row["source"].lower()}
    specs = " ".join(reference(f"spec/{name}.md").read_text() for name in ("streams", "pretrained"))
    known |= set(map(float, re.findall(r"\d+\.\d+", specs)))
    assert {figure.accuracy for study in choose() for figure in study.published} <= known


@pytest.mark.parametrize(
    ("accuracies", "overrides", "facts", "expected"),
    [
        ([27.1, 28.1, 29.1], [], {}, "reproduced"),
        ([28.2] * 3, [], {}, "differs"),
        ([18.0] * 3, [], {}, "differs"),
        ([23.1] * 2, [], {}, "none: under 3 seeds"),
        ([23.1] * 3, ["epochs=19"], {}, "none: changed epochs"),
        ([23.1] * 3, ["validation=0.1"], {}, "none: changed validation"),
        ([23.1] * 3, ["+strategies.mine._target_=my.Own"], {}, "none: changed mine._target_"),
        ([23.1] * 3, [], {"steps": 20_000}, "none: part of the data"),
        ([23.1] * 3, [], {"reliability": make_result()["reliability"]}, "none: part of the data"),
        ([23.1] * 3, ["scale=small"], {}, "not run"),
    ],
)
def test_only_the_papers_protocol_earns_a_verdict(tmp_path, accuracies, overrides, facts, expected):
    save(tmp_path, paper_runs(accuracies, *overrides, **facts))
    verdicts = judged(tmp_path)
    assert verdicts.pop("replay") == expected
    assert set(verdicts.values()) == {"not run"}


def test_the_faithful_runs_are_judged_not_the_closest(tmp_path):
    save(tmp_path, paper_runs([50] * 3) + paper_runs([23.1] * 5, "lr=0.5") + paper_runs([23.1] * 3, "scale=small"))
    assert judged(tmp_path)["replay"] == "differs"
    assert judged(tmp_path, "small")["replay"] == "none: small scale"


@pytest.mark.parametrize(("stream_seed", "expected"), [("${seed}", "reproduced"), ("0", "none: changed benchmark")])
def test_a_stream_must_follow_the_seed_if_the_papers_does(tmp_path, stream_seed, expected):
    runs = []
    for seed in range(3):
        job = composer().compose(
            ["benchmark=rotated_mnist", "method=er", f"benchmark.domains.seed={stream_seed}", f"seed={seed}"]
        )
        settings = make_settings(job)[0].plain()
        run = seeds_of("er", [85.0] * 3, benchmark="rotated_mnist")[seed] | {"settings": settings, "steps": 9380}
        run["origin"] |= {"follows_seed": job.follows_seed}
        runs.append(run | {"reliability": WHOLE["reliability"] | {"count": [200_000]}})
    save(tmp_path, runs)
    table = judge(choose("der_rotated")[0], "full", sections_of(tmp_path), composer())
    assert {row["condition"]: row["verdict"] for row in table.rows}["er buffer=200"].startswith(expected)


def test_the_der_studies_run_at_full_scale_on_any_machine():
    assert default_scale(choose("der")) == "full"
    assert [len(study.conditions(composer())) for study in choose("der")] == [10, 10, 17]


@pytest.fixture
def reproduce(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(figures.Figures, "all", lambda self: [])

    def run(*arguments):
        small = ["workers=1", "threads=1", "device=cpu", "epochs=1", "backbone.width=4", "wandb.mode=disabled"]
        status = main([*arguments, *small, f"store={tmp_path / 'store'}"])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def test_a_quick_reproduction_states_its_cost_trains_and_resumes(reproduce, tiny, tmp_path):
    arguments = ["--study=ider_tinyimagenet", "--scale=quick", tiny[0], "seed=1"]
    status, printed = reproduce(*arguments)
    assert status == 0
    assert printed.index("Estimated time") < printed.index("Study ider_tinyimagenet") < printed.index("43.25 ± 1.26")
    assert {(run["method"], run["benchmark"]) for run in results(tmp_path / "store")} == {
        ("er", "quick"),
        ("ider", "quick"),
    }
    assert "none: changed" in (tmp_path / "store/report/index.html").read_text()
    assert "2 runs, 0 to train" in reproduce(*arguments)[1]


def test_a_missing_data_set_stops_no_other_study(reproduce, tmp_path):
    (folder := tmp_path / "my data").mkdir()
    images, labels = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8), np.arange(40) % 10
    np.savez(folder / "cifar10.npz", x_train=images, y_train=labels, x_test=images[:10] // 2, y_test=labels[:10])
    status, printed = reproduce(
        "--study=icf,ider_gcil", "--scale=full", f"--data={folder}", "method=finetune", "seed=1"
    )
    assert (status, len(results(tmp_path / "store"))) == (0, 1)
    assert "ider_gcil is not run" in printed
    assert "Not run: 16 of its 16 conditions." in printed
    assert (tmp_path / "store/report/published/ider_gcil.md").read_text().count("not run") == 16


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--study=nope"], "--study nope"),
        (["--scale=small", "--data=nowhere"], "--data nowhere"),
        (["--scale=quick", "lamda=1"], "lamda"),
    ],
)
def test_bad_input_is_refused_by_name(reproduce, arguments, named):
    status, printed = reproduce(*arguments)
    assert status == 2
    assert named in printed.splitlines()[-1]


def test_make_hands_its_variables_on_as_they_are(tmp_path):
    (python := tmp_path / "python").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    python.chmod(0o755)
    command = [
        "make",
        "-s",
        "reproduce",
        f"BIN={tmp_path}",
        "INSTALLED=",
        "STUDY=icf",
        "DATA=it's here",
        "ARGS=a=1 b=2",
    ]
    done = subprocess.run(
        command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines()[2:] == ["--study=icf", "--data=it's here", "--scale=", "a=1", "b=2"]


def test_recorded_runs_become_tables_in_the_docs(tmp_path):
    runs = save(tmp_path / "store", seeds_of("er", [10, 30]) + seeds_of("ider", [20, 44]))
    runs[-1].write("history", {"rows": [{"step": 1, "task": 1, "grad_norm/ce": 2.0, "grad_norm/x": 3.0}]})
    assert record(str(tmp_path / "store"), str(tmp_path / "multirun/recorded/mine")) == 4
    assert {path.name for path in tmp_path.glob("multirun/recorded/mine/runs/*/*")} == {"result.json"}
    markers = ["results mine --only er --columns accuracy", "comparisons mine --baseline ider", "gradients mine"]
    page = tmp_path / "README.md"
    page.write_text("".join(f"Mine.\n{docs.START}{marker} -->\nold\n{docs.END}\n" for marker in markers))
    assert docs.main(tmp_path) == 0
    text = page.read_text()
    assert (text.count("Mine."), "old" in text) == (3, False)
    assert all(part in text for part in ("| er buffer=200 | 20.0 ± 10.0 |\n", "| −12.0 |", "| 1.500 |"))
    assert not docs.Docs(tmp_path).stale()
    runs[0].write("result", json.loads((runs[0].folder / "result.json").read_text()) | {"final_accuracy": 99.0})
    with pytest.raises(SettingError, match="another result"):
        record(str(tmp_path / "store"), str(tmp_path / "multirun/recorded/mine"))


@pytest.mark.parametrize(("marker", "status"), [("readouts mine", 0), ("published icf", 2)])
def test_a_marker_can_ask_for_validation_scores_but_not_beside_published_ones(tmp_path, marker, status):
    save(tmp_path / "multirun/recorded/mine", seeds_of("er", [10], validated=33.0))
    page = tmp_path / "README.md"
    page.write_text(f"{docs.START}{marker} --validation -->\n{docs.END}\n")
    assert docs.main(tmp_path) == status
    assert ("| 38.0 |" in page.read_text()) == (status == 0)


@pytest.mark.parametrize(("column", "explained"), [("seconds", "training time"), ("validation", "choose by it")])
def test_a_caption_explains_a_column_only_if_it_is_shown(tmp_path, column, explained):
    save(tmp_path / "multirun/recorded/mine", seeds_of("er", [10], validated=33.0))
    for columns, shown in (("accuracy", False), (f"accuracy,{column}", True)):
        (page := tmp_path / "README.md").write_text(f"{docs.START}results mine --columns {columns} -->\n{docs.END}\n")
        assert docs.main(tmp_path) == 0
        assert (explained in page.read_text(encoding="utf-8")) == shown


def test_a_marker_with_no_end_loses_no_text(tmp_path):
    text = f"{docs.START}published icf -->\nMine.\n{docs.START}published icf -->\n{docs.END}\n"
    (tmp_path / "README.md").write_text(text)
    assert docs.main(tmp_path) == 2
    assert (tmp_path / "README.md").read_text() == text


def test_the_docs_are_in_step_with_the_records():
    assert not list(docs.Docs(ROOT).stale()), "run `make docs`"


def test_runs_that_cannot_be_timed_are_not_said_to_take_no_time(tiny, tmp_path, monkeypatch, capsys):
    open_site(tmp_path, [], monkeypatch)
    settings = [tiny[0], "seed=1", "hydra/launcher=slurm", "dry_run=true", f"store={tmp_path / 'store'}"]
    assert main(["--study=ider_tinyimagenet", "--scale=quick", *settings]) == 0
    assert "Estimated time: not known." in capsys.readouterr().out
