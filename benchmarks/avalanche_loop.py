"""ER and DER++ through Avalanche's public API: python -m benchmarks.avalanche_loop JOBS.json OUTCOMES.json

Avalanche's versions do less work than the papers'. Its memory is filled at task ends, so task 1 has no replay, and its
DER++ takes both memory terms from one draw, in the same pass as the current batch.
"""

import time
from statistics import fmean

import torch
from avalanche.benchmarks import benchmark_from_datasets
from avalanche.benchmarks.utils import AvalancheDataset, DataAttribute
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.training import DER, Replay
from avalanche.training.plugins import EvaluationPlugin

from benchmarks.baseline import Images, Outcome, Problem, serve
from benchmarks.plain.methods import derpp_weights


def with_task_zero(pictures: Images) -> AvalancheDataset:
    """Class-incremental learning gives every image the same task label."""
    tasks = DataAttribute([0] * len(pictures), "targets_task_labels", use_in_getitem=True)
    return AvalancheDataset([pictures], data_attributes=[DataAttribute(pictures.targets, "targets"), tasks])


def train(problem: Problem) -> Outcome:
    settings, tasks = problem.settings, problem.scenario.tasks
    network = problem.network()
    options = {
        "model": network,
        "optimizer": problem.optimizer(network),
        "criterion": torch.nn.CrossEntropyLoss(),
        "mem_size": settings.buffer,
        "train_mb_size": settings.batch_size,
        "train_epochs": settings.epochs,
        "eval_mb_size": settings.batch_size,
        "device": problem.device,
        "evaluator": EvaluationPlugin(accuracy_metrics(experience=True), loggers=[]),
    }
    if settings.method == "er":
        strategy = Replay(**options)
    else:
        alpha, beta = derpp_weights(problem)
        strategy = DER(**options, batch_size_mem=settings.replay_size, alpha=alpha, beta=beta)
    streams = {
        "train": [problem.pictures(task.train, augment=True) for task in tasks],
        "test": [problem.test_set(test_set) for test_set in tasks[-1].test_sets],
    }
    benchmark = benchmark_from_datasets(**{name: [*map(with_task_zero, parts)] for name, parts in streams.items()})
    outcome = Outcome()
    for number, experience in enumerate(benchmark.train_stream, 1):
        strategy.train(experience)
        started = time.perf_counter()
        scores = strategy.eval(benchmark.test_stream[:number])
        outcome.eval_seconds += time.perf_counter() - started
    outcome.final_accuracy = 100 * fmean(scores.values())
    outcome.steps = strategy.clock.train_iterations
    return outcome


if __name__ == "__main__":
    serve(train)
