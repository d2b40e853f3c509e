"""The loop takes each task's images from the scenario, so tasks may share all their classes."""

from dataclasses import replace

import numpy as np
import pytest
from commands import make_job
from helpers import make_learner

from cl_sweeps.data.scenarios.scenario import HeldOutSet, Task
from cl_sweeps.training.loop import TaskLoop
from cl_sweeps.training.method import MethodLearner


def test_tasks_with_the_same_classes_are_scored_on_their_own_images(tiny):
    job, whole = make_job(*tiny, "method=ider"), make_learner(*tiny, "method=ider", "tasks=1")
    train, test, classes = whole.task.train, whole.scenario.held_out["test"], slice(0, 10)
    test_sets = [HeldOutSet(classes, {"test": test[half::2]}) for half in (0, 1)]
    tasks = [Task(1, classes, train[::2], test_sets[:1]), Task(2, slice(10, 10), train[1::2], test_sets)]
    scenario = replace(whole.scenario, tasks=tasks, blocks=[task.current for task in tasks], disjoint=False)
    learner = MethodLearner(job.settings, scenario, whole.shape)
    learner.place(whole.bank)
    loop = TaskLoop(learner, job.execution, None, lambda row, share: None)
    loop.run()
    final = loop.final["test"]
    correct = final.logits["linear"].argmax(axis=1) == final.labels
    first, last = (scores["linear"] for scores in loop.progress.scores["test"])
    assert sum(first["test_counts"]) == 25 and np.array_equal(final.indices, test)
    assert last["accuracies"] == pytest.approx([100 * correct[half::2].mean() for half in (0, 1)])
