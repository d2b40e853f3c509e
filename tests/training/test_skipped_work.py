"""Tasks that another run has trained, tasks without steps, and tasks that are too short to probe."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from commands import make_job
from helpers import Stopped, make_learner, outcome, own, same_state, train

from cl_sweeps import Strategy
from cl_sweeps.training.diagnostics import probed_steps
from cl_sweeps.training.fingerprints import fingerprint
from cl_sweeps.training.loop import TaskLoop
from cl_sweeps.training.method import MethodLearner


def continued(settings, checkpoint, listener):
    """Train the last three of five tasks."""
    job, whole = make_job(*settings), make_learner(*settings)
    first, own_tasks = whole.scenario.tasks[:2], whole.scenario.tasks[2:]
    tasks = [replace(task, train=task.train[:0], test_sets=[]) for task in first]
    tasks += [replace(task, test_sets=task.test_sets[2:]) for task in own_tasks]
    learner = MethodLearner(job.settings, replace(whole.scenario, tasks=tasks, earlier=2), whole.shape)
    learner.place(whole.bank)
    loop = TaskLoop(learner, job.execution, checkpoint, listener)
    loop.run()
    return loop


@pytest.mark.parametrize("killed_at", [6, 9])
def test_earlier_tasks_are_skipped(tiny, killed_at, tmp_path):
    settings, shares = [*tiny, "method=er", "checkpoint_seconds=0"], []
    unbroken = continued(settings, None, lambda row, share: shares.append(share))
    assert {row["task"] for row in unbroken.progress.history} == {3, 4, 5}
    assert [len(scores["linear"]["accuracies"]) for scores in unbroken.progress.scores["test"]] == [1, 2, 3]
    assert sorted(set(shares)) == pytest.approx(np.arange(1, 7) / 6)

    def kill(row, share):
        if row["step"] == killed_at:
            raise Stopped

    with pytest.raises(Stopped):
        continued(settings, tmp_path / "checkpoint.pt", kill)
    resumed = continued(settings, tmp_path / "checkpoint.pt", lambda row, share: None)
    assert resumed.progress.resumes == 1
    assert same_state(resumed.learner, unbroken.learner) and outcome(resumed) == outcome(unbroken)


class TakesNoSteps(Strategy):
    def train_indices(self, learner, indices):
        return indices[:0]


def test_a_task_without_steps_keeps_no_copy_of_its_first_state(tiny, monkeypatch):
    monkeypatch.setattr("cl_sweeps.training.snapshots.snapshot", None)
    loop = train(*tiny, "method=er", own(TakesNoSteps))
    assert loop.progress.steps == 0 and len(loop.progress.scores["test"]) == 5


@pytest.mark.parametrize("value", [torch.zeros(3, 2).T, torch.zeros((), dtype=torch.bfloat16), np.zeros(10**5)])
def test_a_fingerprint_follows_the_values(value):
    value = copy.deepcopy(value)
    before = fingerprint([value], set())
    assert isinstance(before, bytes) and fingerprint([value], set()) == before
    value += 1
    assert fingerprint([value], set()) != before


@pytest.mark.parametrize(
    ("tasks", "steps", "probed_tasks", "probes"),
    [
        (5, 10, range(1, 6), [5]),
        (19, 10, range(1, 20), [5]),
        (100, 10, range(10, 101, 10), [5]),
        (100, 50, range(4, 101, 4), [25]),
        (1000, 10, range(20, 1001, 20), [5]),
        (100, 450, range(1, 101), [100, 300]),
        (100, 0, [], []),
    ],
)
def test_only_some_of_many_short_tasks_are_probed(tasks, steps, probed_tasks, probes):
    found = {task: list(probed_steps(200, steps, task, tasks)) for task in range(1, tasks + 1)}
    assert {task: chosen for task, chosen in found.items() if chosen} == dict.fromkeys(probed_tasks, probes)
