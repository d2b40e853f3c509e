"""The product by itself: start-up, growth with the buffer and the number of tasks, memory, and whole protocols."""

import tempfile
from pathlib import Path
from statistics import fmean, median

from benchmarks import steps
from benchmarks.bench import Bench
from benchmarks.comparisons import describe, side
from benchmarks.figures import Figure, Report
from benchmarks.process import run_python
from benchmarks.workloads import CIFAR_TEST, CIFAR_TRAIN, ONE_BATCH, Workload, protocol, whole

IMAGE_BYTES = 32 * 32 * 3


def help_time(bench: Bench) -> Report:
    seconds = median(run_python("-m", "cl_sweeps", "--help").seconds for _ in range(5))
    return Report("python -m cl_sweeps --help", [Figure("median of five", seconds, " s", at_most=1)])


def light(bench: Bench, method: str) -> tuple[str, ...]:
    """The small network, on which any cost outside the network shows most."""
    return *protocol(method), "backbone=convnet", f"epochs={max(2, round(4 * bench.size))}", "diagnostics_every=0"


def growth(about: str, seconds: dict[str, float]) -> Report:
    (low_name, low), (high_name, high) = seconds.items()
    figure = Figure(f"{high_name} against {low_name}", high / low, "x", at_most=1.1)
    return Report(about, [figure], {"product": {f"{name} step_ms": 1000 * step for name, step in seconds.items()}})


def large_buffer(bench: Bench, method: str) -> Report:
    workload = Workload(light(bench, method), (20 * ONE_BATCH,) * 10, 1)
    seconds = {}
    for buffer in (200, 5120):
        by_task = bench.step_seconds(workload.plus(f"buffer={buffer}"))
        seconds[f"buffer {buffer}"] = fmean(by_task[task] for task in (3, 4, 5))
    return growth(f"{describe(bench, workload)} Tasks 3 to 5, when the memory is full.", seconds)


def many_tasks(bench: Bench, method: str) -> Report:
    """Only the two timed tasks are long."""
    sizes = tuple(32 * ONE_BATCH if label // 2 + 1 in (2, 100) else 1 for label in range(200))
    workload = Workload((*light(bench, method), "tasks=100", "benchmark.source.classes=200"), sizes, 1)
    by_task = bench.step_seconds(workload)
    about = f"{' '.join(workload.overrides)}, on synthetic images."
    return growth(about, {f"task {task}": by_task[task] for task in (2, 100)})


def short_tasks(bench: Bench, method: str) -> Report:
    """100 tasks of 10 steps each, with the default diagnostics and checkpoints."""
    overrides = (*protocol(method), "backbone=convnet", "tasks=100", "benchmark.source.classes=200", "device=cpu")
    workload = Workload((*overrides, f"epochs={max(1, round(5 * bench.size))}"), (2 * ONE_BATCH,) * 200, 2)
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        seconds = steps.seconds_by_part(bench.jobs(workload)[0], Path(folder))
    around = 100 * (1 - (seconds["steps"] + seconds["test passes"]) / seconds["whole"])
    return Report(
        f"{describe(bench, workload)} Processor time of one run on one thread, from building it to its result.",
        [Figure("outside steps and test passes", around, "%", at_most=20)],
        {"product": {f"{name} s": value for name, value in seconds.items()}},
    )


def peak_memory(bench: Bench) -> Report:
    """IDER holds the most. The data set has CIFAR-10's size, and evaluation's batches are full."""
    overrides = (*protocol("ider"), "epochs=1", f"scale.keep_per_class={2 * ONE_BATCH}", "device=cpu")
    workload = Workload(overrides, (CIFAR_TRAIN,) * 10, 16)
    peak = bench.product(workload).usage.peak_bytes
    unread = 10 * (CIFAR_TRAIN + CIFAR_TEST) * IMAGE_BYTES
    return Report(
        f"{describe(bench, workload)} Two steps a task; the case full-ider measures a whole run.",
        [
            Figure("peak", peak / 1e9, " GB"),
            Figure("with every image added, as if none had been read", (peak + unread) / 1e9, " GB", at_most=2),
        ],
    )


def in_full(bench: Bench, commands: list[tuple[str, ...]], minutes: float) -> Report:
    """Whole protocols, whatever `--size` says. The target is an H100's."""
    timings = {command[0]: bench.product(whole(*command)) for command in commands}
    total = sum(timing.usage.seconds for timing in timings.values()) / 60
    return Report(
        "; ".join(" ".join(command) for command in commands),
        [Figure("whole commands, with an H100's target", total, " min", at_most=minutes)],
        {name: side(bench, whole(*commands[0]), timing) for name, timing in timings.items()},
    )
