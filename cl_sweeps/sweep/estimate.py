"""Estimate a run's time by timing a few of its real steps."""

import time
from contextlib import suppress
from dataclasses import replace

import torch

from cl_sweeps.errors import Diverged
from cl_sweeps.store.job import Job
from cl_sweeps.sweep.work import build
from cl_sweeps.training.blocks import BlockRunner
from cl_sweeps.training.device import running_on
from cl_sweeps.training.method import MethodLearner

SAMPLE = 256  # images that stand in for a task
TIMED_SECONDS = 0.3


def seconds(job: Job) -> float:
    """Steps and evaluation. Work at task boundaries (herding, centroids, Fisher information) is left out."""
    device = torch.device("cuda:0" if job.execution.device == "cuda" else job.execution.device)
    with running_on(device, job.execution.threads or 1):
        learner = build(job, device, rehearsal=True)
        scenario, total, step = learner.scenario, 0.0, 0.0
        tasks = scenario.tasks[scenario.earlier :]
        scored = sum(float(len(task.held_out(split))) for task in tasks for split in scenario.held_out)
        for task in tasks:
            learner.task = task
            if task.number <= scenario.earlier + 2:  # later tasks take the same steps as the second
                learner.begin_task()
                steps = learner.steps_per_epoch / len(task.train)
                step = step_seconds(learner, job)
            total += step * steps * len(task.train) * job.settings.epochs
            if every := job.settings.eval_steps:
                sets = [images for test_set in task.test_sets for images in test_set.images.values()]
                evaluations = steps * len(task.train) * job.settings.epochs / every
                scored += evaluations * sum(len(images[: job.settings.eval_images]) for images in sets)
        sample = scenario.held_out["test"][:SAMPLE]
        with learner.reading_any_image():
            learner.features(sample).cpu()
            started = time.perf_counter()
            learner.features(sample).cpu()
        return total + (time.perf_counter() - started) * scored / len(sample)


def step_seconds(learner: MethodLearner, job: Job) -> float:
    """Time steps of the current task, then end it on a sample of its images, so that the next has a memory."""
    step = 0.0
    if learner.steps_per_epoch:
        learner.make_optimizers()
        runner = BlockRunner(learner, job.execution.model_copy(update={"diagnostics_every": 0}))
        plan = learner.make_plan(0)
        runner.start_epoch(plan)
        middle = range(plan.steps // 2, plan.steps // 2 + 1)
        for _ in range(1 + (runner.graphs is not None)):
            take_step(runner, middle)
        started, count = time.perf_counter(), 0
        while time.perf_counter() - started < TIMED_SECONDS:
            take_step(runner, middle)
            count += 1
        step = (time.perf_counter() - started) / count
        plan.timeline.advance(plan.steps)
    learner.task = replace(learner.task, train=learner.random("sample").permutation(learner.task.train)[:SAMPLE])
    learner.end_task()
    return step


def take_step(runner: BlockRunner, step: range) -> None:
    runner.run(step)
    with suppress(Diverged):  # one batch over and over may diverge where the run would not. It takes as long
        runner.report(step)
