"""What a command's jobs are, and what it tells its user."""

import pytest
import yaml
from commands import job_list

from cl_sweeps.cli import main
from cl_sweeps.errors import SettingError


def test_with_an_addon_lambda_is_its_own_and_the_base_runs_once():
    base, off, on = job_list("method=der", "addon=none,icf", "lambda=0,0.7").jobs
    assert base.name == job_list("method=der").jobs[0].name
    assert [job.settings.strategies["dark"]["weight"] for job in (base, off, on)] == [0.3] * 3
    assert [job.settings.strategies["icf"]["weight"] for job in (off, on)] == [0, 0.7]


def test_the_base_methods_own_weight_has_a_setting():
    listed = job_list("method=der", "addon=none,icf", "lambda=2", "method.lambda=0.5")
    assert listed.jobs[0].name == job_list("method=der", "lambda=0.5").jobs[0].name
    assert list(listed.labels.values()) == [
        "der lambda=0.5 buffer=200",
        "der+icf lambda=2 buffer=200 method.lambda=0.5",
    ]


@pytest.mark.parametrize(
    "typed", ["lambda=0 strategies.icf.weight=5", "lambda=0 ++strategies.icf.weight=5", "strategies.icf={weight:5}"]
)
def test_no_run_is_labelled_with_a_lambda_that_it_does_not_use(typed):
    with pytest.raises(SettingError, match="with lambda= instead"):
        job_list("method=icf", *typed.split())


@pytest.mark.parametrize(
    ("typed", "label"),
    [
        ("method=derpp lr=0.00001 optimizer.name=adam", "derpp lambda=0.1 buffer=200 lr=1e-05 optimizer.name=adam"),
        ("method=er readout=nearest_mean lr=0.05", "er buffer=200 readout=nearest_mean"),
        ("method=er benchmark.lr=0.3", "er buffer=200 lr=0.3"),
        ("method=er backbone=resnet34", "er buffer=200 backbone=resnet backbone.depth=34"),
        ("method=er addon=icf strategies.icf.margin=1", "er+icf lambda=0.1 buffer=200 icf.margin=1"),
        ("method=er ~strategies.replay", "er buffer=200 replay=absent"),
    ],
)
def test_a_lone_run_is_labelled_with_its_departures_from_its_preset(typed, label):
    assert list(job_list(*typed.split()).labels.values()) == [label]


@pytest.mark.parametrize("settings", [["class_order=${seed}"], ["data.split_seed=${seed}", "validation=0.1"]])
def test_a_setting_that_follows_the_seed_makes_one_condition(settings):
    listed = job_list(*settings, "seed=0,1,2")
    (label,) = listed.labels.values()
    assert settings[0] in label
    assert len({job.settings.stream for job in listed.jobs}) == 3


def test_passes_over_the_memory_are_a_setting_of_their_own():
    online = job_list("method=er,gdumb", "epochs=1")
    assert [job.settings.epochs for job in online.jobs] == [1, 32]
    assert [list(methods) for methods in online.ignored.values()] == [["gdumb"]]
    assert [job.settings.epochs for job in job_list("method=er,gdumb", "memory_epochs=8").jobs] == [5, 8]


def test_classes_may_be_ordered_by_name():
    listed = job_list()
    classes = listed.dataset(listed.jobs[0].source).classes
    by_name = job_list("class_order=[" + ",".join(f"'{name}'" for name in reversed(classes)) + "]")
    assert by_name.jobs[0].name == job_list("class_order=[9,8,7,6,5,4,3,2,1,0]").jobs[0].name
    with pytest.raises(SettingError, match=r"no class 'Bagg'\. Did you mean Bag"):
        job_list("class_order=[Bagg,Coat]")


def test_hydras_own_way_to_ask_for_a_sweep(tiny, tmp_path, capsys):
    assert main([*tiny, f"store={tmp_path}", "workers=1", "tasks=1", "seed=1,2", "hydra.mode=MULTIRUN"]) == 0
    assert "Runs: 2." in capsys.readouterr().out


def test_an_evaluation_that_will_not_happen_is_reported(tiny, tmp_path, capsys):
    settings = [*tiny, f"store={tmp_path}", "tasks=1"]
    for more, told in (([], False), (["eval_every=1"], True), (["eval_every=1", "epochs=1"], True)):
        assert main([*settings, *more]) == 0
        assert ("eval_every" in capsys.readouterr().out) == told


def test_cfg_job_shows_what_will_run(capsys):
    assert main(["method=er", "benchmark=mnist", "buffer=200,500", "--cfg", "job"]) == 0
    shown = list(yaml.safe_load_all(capsys.readouterr().out))
    assert [(job["buffer"], job["lr"], job["batch_size"]) for job in shown] == [(200, 0.01, 10), (500, 0.1, 10)]


def test_a_glob_of_methods_leaves_out_those_that_need_an_encoder():
    assert [job.settings.method for job in job_list("method=glob(r*)").jobs] == ["replay"]
