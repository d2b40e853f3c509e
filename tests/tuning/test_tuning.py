"""Whole tuning commands."""

import json
import shutil

import numpy as np
import pytest
from commands import METHODS, job_list, results
from mishaps import kill_at_random_moments

import cl_sweeps
from cl_sweeps.cli import main
from cl_sweeps.reproduce.record import record
from cl_sweeps.store.__main__ import main as store_command
from cl_sweeps.store.layout import Store
from cl_sweeps.store.searches import latest, stored_searches
from cl_sweeps.training import scoring
from cl_sweeps.training.blocks import BlockRunner
from cl_sweeps.tuning.schedule import promise


@pytest.fixture(scope="module")
def base(tiny):
    kept = [setting for setting in tiny if not setting.startswith(("backbone", "threads", "memory_epochs"))]
    return [
        *kept,
        "backbone=mlp",
        "precision=fp32",
        "method=derpp",
        "strategies.replay.weight=0.5",
        "validation=0.25",
        "seed=1,2",
        "workers=1",
        "tune=12",
    ]


@pytest.fixture(scope="module")
def unbroken(base, tmp_path_factory):
    store = tmp_path_factory.mktemp("unbroken")
    cl_sweeps.run(*base, f"store={store}")
    return store


@pytest.fixture
def copied(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "copy")


@pytest.fixture
def steps(monkeypatch):
    """Counts the optimiser steps that this process takes."""
    taken, run = [], BlockRunner.run
    monkeypatch.setattr(BlockRunner, "run", lambda self, block: (taken.extend(block), run(self, block))[1])
    return taken


def search_of(store):
    (search,) = latest(stored_searches(Store(store)))
    return search


def choices(store):
    search = search_of(store)
    return [trial.model_dump(exclude={"runs"}) for trial in search.trials], search.winner


def weights(store):
    return [result["weights_sha256"] for result in results(store)]


def trial_file(store, name):
    return json.loads((store / "trials" / name / "trial.json").read_text())


def test_the_best_trials_go_on_and_the_winner_is_trained_on_all_images(unbroken):
    search = search_of(unbroken)
    trials = search.trials
    assert len(trials) == 12 and trials[0].values == {"lambda": 0.1, "lr": 0.05}
    assert search.stops == [2, 3] and len(trials[0].accuracies) == 5
    for stop, kept in ((2, 2), (3, 2)):
        there = [trial for trial in trials if len(trial.accuracies) >= stop]
        best = sorted(
            there, key=lambda trial: -promise(trial_file(unbroken, trial.runs[0])["accuracy_matrix"][stop - 1], stop, 5)
        )[:kept]
        went_on = [trial for trial in there if len(trial.accuracies) > stop or trial.diverged]
        assert {id(trial) for trial in went_on} == {id(trial) for trial in (trials[0], *best)}
    winner = trials[search.winner]
    assert winner.accuracies[4] == max(trial.accuracies[4] for trial in trials if len(trial.accuracies) == 5)
    finals = results(unbroken)
    assert [result["seed"] for result in finals] == [1, 2] and search.seeds == [1_000_000]
    for result in finals:
        assert {name: result["settings"][name] for name in winner.values} == winner.values
        assert result["validation"] is None and result["condition"] == search.condition


def test_a_promoted_trial_repeats_no_step_and_equals_an_ordinary_run(base, tmp_path, steps):
    finals = cl_sweeps.run(*base, "tune=4", f"store={tmp_path}")
    search = search_of(tmp_path)
    assert len(steps) == sum(trial.steps for trial in search.trials) + sum(result["steps"] for result in finals)
    (ordinary,) = cl_sweeps.run(*base, "tune=null", "threads=1", f"seed={search.seeds[0]}", f"store={tmp_path}")
    preset = trial_file(tmp_path, search.trials[0].runs[0])
    assert preset["weights_sha256"] == ordinary["weights_sha256"]
    assert preset["accuracy_matrix"] == ordinary["validation"]["accuracy_matrix"]


def test_repeating_trains_nothing_and_writes_nothing(base, copied, steps):
    before = {path: path.stat().st_mtime_ns for path in copied.rglob("*.*")}
    cl_sweeps.run(*base, f"store={copied}")
    assert not steps
    assert before == {path: path.stat().st_mtime_ns for path in copied.rglob("*.*")}
    shutil.rmtree(copied / "searches")  # the trials alone lead to the same choices
    cl_sweeps.run(*base, f"store={copied}")
    assert not steps


def test_raising_the_budget_keeps_the_trials_and_ends_as_a_larger_search(base, unbroken, tmp_path):
    cl_sweeps.run(*base, "tune=5", f"store={tmp_path}")
    few = search_of(tmp_path)
    cl_sweeps.run(*base, f"store={tmp_path}")
    assert [trial.runs for trial in search_of(tmp_path).trials[:5]] == [trial.runs for trial in few.trials]
    assert choices(tmp_path) == choices(unbroken)
    assert len(list(tmp_path.glob("trials/*"))) == 12
    cl_sweeps.run(*base, "tune=5", f"store={tmp_path}")
    assert search_of(tmp_path).trials == few.trials


def test_the_workers_change_nothing(base, unbroken, tmp_path):
    cl_sweeps.run(*base, "workers=2", f"store={tmp_path}")
    assert (choices(tmp_path), weights(tmp_path)) == (choices(unbroken), weights(unbroken))


def test_a_command_killed_at_random_moments_picks_the_same_winner_with_the_same_weights(base, unbroken, tmp_path):
    killed = kill_at_random_moments([*base, "checkpoint_seconds=0"], tmp_path, 8, 0.4)
    cl_sweeps.run(*base, f"store={tmp_path}")
    assert killed
    assert (choices(tmp_path), weights(tmp_path)) == (choices(unbroken), weights(unbroken))


def test_the_test_images_change_no_choice_and_no_trial_sees_them(base, unbroken, tmp_path, monkeypatch):
    arrays = dict(np.load(base[0].removeprefix("data.path=")))
    arrays |= {"x_test": 255 - arrays["x_test"], "y_test": arrays["y_test"][::-1]}
    np.savez(tmp_path / "other.npz", **arrays)
    tested, evaluate = set(), scoring.evaluate

    def watched(learner, readouts, indices, **options):
        if np.isin(indices, learner.scenario.held_out["test"]).any():
            tested.add(learner.settings.seed)
        return evaluate(learner, readouts, indices, **options)

    monkeypatch.setattr(scoring, "evaluate", watched)
    cl_sweeps.run(*base, f"data.path={tmp_path / 'other.npz'}", f"store={tmp_path}")
    assert tested == {1, 2}
    assert (choices(tmp_path), weights(tmp_path)) == (choices(unbroken), weights(unbroken))


def test_trials_avoid_the_final_seeds_and_average_their_own(base, tmp_path):
    cl_sweeps.run(*base, "tune=2", "tuning.seeds=2", "tuning.stopping=false", "seed=1000001", f"store={tmp_path}")
    search = search_of(tmp_path)
    assert search.seeds == [1_000_000, 1_000_002] and search.stops == []
    for trial in search.trials:
        each = [trial_file(tmp_path, name)["accuracies"] for name in trial.runs]
        assert trial.accuracies == pytest.approx(np.mean(each, axis=0)) and each[0] != each[1]


def test_trials_of_any_method_that_diverge_lose(tiny, tmp_path):
    huge = ["lr=tag(search,choice(1e20,1e30))", "tune=2", "tasks=2", "tuning.stopping=false", "epochs=1", "workers=1"]
    assert main([*tiny, f"method={','.join(METHODS)}", *huge, "precision=fp32", f"store={tmp_path}"]) == 0
    searches = latest(stored_searches(Store(tmp_path)))
    assert len(searches) == len(METHODS)
    assert all(search.winner == 0 for search in searches if search.trials[1].diverged)
    assert sum(search.trials[1].diverged for search in searches) > len(METHODS) * 0.8


def test_a_search_without_a_sound_trial_fails_alone(base, tmp_path, capsys):
    ranges = ["method=derpp,er_ace", "lambda=1e25", "tune=2"]
    assert main([*base, *ranges, f"store={tmp_path}"]) == 1
    assert "has no winner: all its trials diverged" in capsys.readouterr().out
    assert {result["method"] for result in results(tmp_path)} == {"er_ace"}
    assert not (tmp_path / "winners.yaml").exists()


def test_a_trial_that_fails_stops_its_search_until_it_is_retried(base, unbroken, tmp_path, monkeypatch):
    unlucky, run = search_of(unbroken).trials[3].values["lr"], BlockRunner.run

    def failing(self, block):
        if self.learner.settings.lr == unlucky:
            raise MemoryError("no room")
        run(self, block)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match=r"no winner: a trial failed .*no room"):
        patch.setattr(BlockRunner, "run", failing)
        cl_sweeps.run(*base, f"store={tmp_path}")
    assert not results(tmp_path)
    cl_sweeps.run(*base, f"store={tmp_path}")
    assert choices(tmp_path) == choices(unbroken)


def test_the_winners_are_a_study_that_can_be_rerun_or_moved(base, unbroken, tmp_path):
    study = shutil.copy(unbroken / "winners.yaml", tmp_path / "my winners (1).yaml")
    quiet = [f"study={study}", "threads=1", "workers=1", "wandb.mode=disabled", "device=cpu"]
    cl_sweeps.run(*quiet, f"store={tmp_path / 'again'}")
    assert weights(tmp_path / "again") == weights(unbroken)
    (moved,) = cl_sweeps.run(*quiet, "benchmark=quick_domains", "tasks=2", "seed=3", f"store={tmp_path / 'moved'}")
    search = search_of(unbroken)
    assert {name: moved["settings"][name] for name in search.space} == search.trials[search.winner].values


def test_the_winners_of_a_sweep_over_addons_are_its_final_runs(base, tmp_path, steps):
    finals = cl_sweeps.run(*base, "addon=none,icf", "lambda=0.5", "tune=3", "seed=1", "tasks=2", f"store={tmp_path}")
    steps.clear()
    again = cl_sweeps.run(
        f"study={tmp_path / 'winners.yaml'}", f"store={tmp_path}", "wandb.mode=disabled", "device=cpu"
    )
    assert again == finals and len(finals) == 2 and not steps


def test_an_addon_typed_over_the_winners_leaves_the_method_its_weight(unbroken):
    search = search_of(unbroken)
    jobs = job_list(f"study={unbroken / 'winners.yaml'}", "addon=none,icf", "seed=1").jobs
    assert [job.settings.strategies["dark"]["weight"] for job in jobs] == [
        search.trials[search.winner].values["lambda"]
    ] * 2


def test_the_winners_of_an_experiment_that_tunes_are_rerun_without_a_search(base, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("tune: 2\nvalidation: 0.25\ntasks: 2\nlambda: 0.3\n")
    typed = [setting for setting in base if not setting.startswith(("tune=", "validation="))]
    finals = cl_sweeps.run(
        *typed, "+experiment=mine", "lambda=interval(0.1,0.2)", f"store={tmp_path}", config_dir=tmp_path
    )
    jobs = job_list(f"study={tmp_path / 'winners.yaml'}", config_dir=tmp_path).jobs
    assert [job.name for job in jobs] == [result["name"] for result in finals]


def test_values_that_give_the_same_run_are_one_trial(base, tmp_path):
    ranges = ["optimizer.name=tag(search,choice(adam,adamw))", "optimizer.momentum=interval(0,0.9)"]
    cl_sweeps.run(*base, "lr=0.01", "lambda=0.1", *ranges, "tasks=2", f"store={tmp_path}")
    assert sorted(trial.values["optimizer.name"] for trial in search_of(tmp_path).trials) == ["adam", "adamw", "sgd"]


def test_an_edited_file_of_winners_is_kept(base, copied):
    (copied / "winners.yaml").write_text("mine")
    cl_sweeps.run(*base, f"store={copied}")
    assert [path.read_text() for path in copied.glob("superseded/winners-*.yaml")] == ["mine"]


def test_force_trains_each_trial_again_once(base, unbroken, copied, steps):
    finals = cl_sweeps.run(*base, "force=true", f"store={copied}")
    assert len(steps) == sum(trial.steps for trial in search_of(copied).trials) + sum(one["steps"] for one in finals)
    assert choices(copied) == choices(unbroken)


def test_a_dry_run_states_the_cost_and_writes_nothing(base, tmp_path, capsys):
    assert main([*base, "tune=30", "dry_run=true", f"store={tmp_path / 'store'}"]) == 0
    assert "as much as 15 whole runs: about" in capsys.readouterr().out
    assert not (tmp_path / "store").exists()


def test_a_pruned_or_recorded_store_keeps_its_winners(base, unbroken, copied, tmp_path, steps):
    assert list(copied.glob("trials/*/checkpoint.pt"))
    store_command(["prune", str(copied), "--weights", "--yes"])
    assert not list(copied.glob("trials/*/checkpoint.pt"))
    cl_sweeps.run(*base, f"store={copied}")
    assert not steps
    record(str(copied), str(tmp_path / "recorded"))
    assert choices(tmp_path / "recorded") == choices(unbroken)
    assert all("tuned" in label for label in cl_sweeps.results(tmp_path / "recorded")["label"])
