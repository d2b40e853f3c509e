"""The product's steps without the sweep around them: their time and their arithmetic, and the machine's limit."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from joblib import cpu_count
from torch.utils.flop_counter import FlopCounterMode

from cl_sweeps.store.job import Job
from cl_sweeps.store.layout import Run
from cl_sweeps.sweep.launch.worker import import_training


class Enough(Exception):
    pass


def device_of(job: Job) -> torch.device:
    return torch.device("cuda:0" if job.execution.device == "cuda" else job.execution.device)


def per_step(job: Job, meter: Callable[[], float], last_task: int | None = None) -> dict[int, float]:
    """Train the job here, and return how far `meter` advances per step in each task.

    The figure is the median over blocks of steps, with their planning. A task's first epoch warms up and is left out.
    """
    import_training()
    from cl_sweeps.sweep import work
    from cl_sweeps.training.device import running_on
    from cl_sweeps.training.loop import TaskLoop

    readings: defaultdict[int, list[tuple[float, float, float]]] = defaultdict(list)

    def listen(row: dict[str, float], share: float) -> None:
        if "loss/total" in row:
            readings[int(row["task"])].append((row["epoch"], row["step"], meter()))
            if row["task"] == last_task and row["epoch"] == job.settings.epochs:
                raise Enough

    device = device_of(job)
    with suppress(Enough), running_on(device, job.execution.threads or cpu_count(only_physical_cores=True)):
        learner = work.build(job, device)
        TaskLoop(learner, job.execution, None, listen).run()
    return {
        task: median(
            (after - before) / (stop - start)
            for (epoch, start, before), (_, stop, after) in pairwise(rows)
            if epoch >= 1
        )
        for task, rows in readings.items()
    }


def seconds_by_part(job: Job, folder: Path) -> dict[str, float]:
    """Train the job here, with its files in `folder`. Returns the processor time of some of its parts, and "whole"."""
    import_training()
    from cl_sweeps.sweep import work
    from cl_sweeps.training import checkpoint, method, scoring, update

    parts = [
        ("steps", update.Update, "__call__"),
        ("probes", update, "probe_gradients"),
        ("probes", update, "probe_strategies"),
        ("test passes", scoring, "evaluate"),
        ("preparing readouts", method.MethodLearner, "prepare_readouts"),
        ("planning", method.MethodLearner, "make_plan"),
        ("checkpoints", checkpoint, "save"),
    ]
    seconds: defaultdict[str, float] = defaultdict(float)

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            started = time.process_time()
            result = function(*arguments, **keywords)
            seconds[name] += time.process_time() - started
            return result

        return call

    with ExitStack() as patches:
        for name, holder, function in parts:
            patches.enter_context(patch.object(holder, function, timed(name, getattr(holder, function))))
        timed("whole", work.train)(job, Run(folder), "cpu", lambda row, share: None)
    seconds["steps"] -= seconds["probes"]  # a probe is made inside a step
    return seconds


def flops_per_image(job: Job) -> tuple[float, float]:
    """The operations of a step in task 1 and in task 2, for each image of the current batch."""
    with FlopCounterMode(display=False) as counter:
        flops = per_step(job, counter.get_total_flops, last_task=2)
    return flops[1] / job.settings.batch_size, flops[2] / job.settings.batch_size


@cache
def matmul_rate(device: torch.device, precision: str) -> float:
    """Operations per second in the fastest of several large matrix products.

    On a CPU it is also tried as a 1×1 convolution: that goes through oneDNN, which can be twice as fast as MKL.
    """
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device, dtype=torch.bfloat16 if precision == "bf16" else torch.float32)
    products = [lambda: matrix @ matrix]
    if device.type == "cpu":
        images = matrix.view(8, 16, 16, size).permute(0, 3, 1, 2)
        products.append(lambda: torch.conv2d(images, matrix[:, :, None, None]))
    times = []
    for product in products * 8:
        started = time.perf_counter()
        output = product()
        output[(0,) * output.ndim].item()
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)
