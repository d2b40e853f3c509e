"""What forward transfer is computed from: the accuracy on each domain before it is trained on."""

import numpy as np

from cl_sweeps.data.scenarios.scenario import HeldOutSet
from cl_sweeps.training.device import own_generators
from cl_sweeps.training.evaluation import evaluate, linear_readout
from cl_sweeps.training.method import MethodLearner

Transfer = dict[str, dict[str, list[float]]]  # as in `Progress`


def has_a_meaning(learner: MethodLearner) -> bool:
    """It needs a later domain with held-out images of its own, and a readout that can predict untrained."""
    scenario, name = learner.scenario, learner.settings.readout
    if scenario.domains is None or not scenario.paired or len(scenario.tasks) < 2 or scenario.earlier:
        return False
    return learner.readouts()[name] is linear_readout or any(name in one.works_untrained for one in learner.strategies)


def accuracy(learner: MethodLearner, test_set: HeldOutSet, split: str) -> float:
    name, images = learner.settings.readout, np.sort(test_set.images[split])
    with own_generators(learner.device):
        learner.seed("evaluate")
        return evaluate(learner, {name: learner.readouts()[name]}, images).accuracies(name, [images])[0]


def of_untrained(learner: MethodLearner) -> Transfer:
    """Empty where forward transfer has no meaning."""
    if not has_a_meaning(learner):
        return {}
    test_sets = learner.scenario.tasks[-1].test_sets
    return {
        split: {"untrained": [accuracy(learner, test_set, split) for test_set in test_sets], "before": []}
        for split in learner.scenario.held_out
    }


def add_next_domain(learner: MethodLearner, transfer: Transfer) -> None:
    """Call it after a task's evaluation, for which the readout has been prepared."""
    tasks = learner.scenario.tasks
    if learner.task.number < len(tasks):
        for split, accuracies in transfer.items():
            accuracies["before"].append(accuracy(learner, tasks[-1].test_sets[learner.task.number], split))
