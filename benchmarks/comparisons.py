"""The product against a baseline: whole commands on a CPU, steady rates on a GPU, and bare steps on either."""

import math
from functools import cache
from importlib.util import find_spec
from statistics import fmean

import torch

from benchmarks.baseline import Outcome, train_job
from benchmarks.bench import Bench, Timing
from benchmarks.figures import Figure, Report
from benchmarks.plain import loop
from benchmarks.workloads import Workload, permuted_mnist, shortened

PLAIN = ("-m", "benchmarks.plain")
AVALANCHE = ("-m", "benchmarks.avalanche_loop")
AVALANCHE_NOTE = "Avalanche does less work: no replay in task 1, and one draw instead of two for DER++."
EPOCHS = {"icf": 6, "er": 4, "derpp": 3, "ider": 3}  # of one step each, at size 1
GPU_BATCHES = {"icf": 312, "er": 312, "ider": 156}
STUDY_STEPS = 27 * 5 * 20 * 316  # ICF's runs, tasks, epochs and steps, the memory's included
CIFAR_STEPS = 5 * 50 * 313


def axes(method: str) -> tuple[str, ...]:
    return ("lambda=0.1,1", "seed=0,1") if method == "icf" else ("seed=0,1",)


def resnet_sweep(bench: Bench, method: str) -> Workload:
    return shortened(method, batches=bench.size, epochs=EPOCHS[method]).plus(*axes(method))


def small_sweep(bench: Bench, method: str) -> Workload:
    return shortened(method, batches=2 * bench.size, epochs=4, small=True).plus(*axes(method))


def quick_sweep(bench: Bench, method: str) -> Workload:
    return Workload((f"method={method}", "benchmark=quick", *axes(method)))


def describe(bench: Bench, workload: Workload) -> str:
    images = f", {workload.train[0]} training and {workload.test} test images a class" if workload.train else ""
    return f"{' '.join(workload.overrides)}{images}, {bench.jobs(workload)[0].settings.precision}."


def side(bench: Bench, workload: Workload, timing: Timing) -> dict[str, float]:
    row: dict[str, float] = {
        "runs": len(timing.runs),
        "steps": timing.steps,
        "command_s": timing.usage.seconds,
        "without_start_up_s": timing.work,
        "images/s": timing.steps * bench.jobs(workload)[0].settings.batch_size / timing.training,
        "peak_GB": timing.usage.peak_bytes / 1e9,
    }
    if workload.source in bench.data or not workload.train:
        row["accuracy"] = timing.accuracy
    return row


def share(bench: Bench, workload: Workload, steps_per_second: float, later_tasks: float = 0.8) -> Figure:
    value = bench.share_of_limit(workload, steps_per_second, later_tasks=later_tasks)
    return Figure("share of the matrix-multiply rate", value, "%")


def against(
    bench: Bench, workload: Workload, baselines: dict[str, Timing], target: float | None, *, whole: bool = False
) -> Report:
    """Time the product's command. The target is for the `whole` of it, or else leaves out start-up.

    The latter is for runs that are shortened so far that start-up has a share which no real sweep would see.
    """
    of_whole, of_work = (target, None) if whole else (None, target)
    product = bench.product(workload)
    figures = []
    for name, baseline in baselines.items():
        figures += [
            Figure(f"against {name}, whole command", baseline.usage.seconds / product.usage.seconds, "x", of_whole),
            Figure(f"against {name}, without start-up", baseline.work / product.work, "x", of_work),
        ]
    figures.append(share(bench, workload, product.steps / product.training))
    sides = {name: side(bench, workload, timing) for name, timing in {"product": product, **baselines}.items()}
    return Report(describe(bench, workload), figures, sides)


def sweep(bench: Bench, workload: Workload, target: float | None, *overrides: str, whole: bool = False) -> Report:
    return against(bench, workload.plus(*overrides), {"plain": bench.baseline(workload, *PLAIN)}, target, whole=whole)


def single_run(bench: Bench, workload: Workload) -> Report:
    first = [override.partition(",")[0] for override in workload.overrides if "," in override]
    return against(bench, workload.plus(*first), {"plain": bench.baseline(workload, *PLAIN).first_run()}, None)


def domain_run(bench: Bench, method: str) -> Report:
    workload = permuted_mnist(method, bench.size)
    product, plain = bench.product(workload), bench.baseline(workload, *PLAIN)
    return Report(
        f"{describe(bench, workload)} The target of 10x is against Mammoth, for which the plain loop stands in.",
        [
            Figure("against plain, whole command", plain.usage.seconds / product.usage.seconds, "x", 10),
            Figure("peak memory", product.usage.peak_bytes / 1e9, " GB", at_most=1),
        ],
        {"product": side(bench, workload, product), "plain": side(bench, workload, plain)},
    )


def with_avalanche(bench: Bench, workload: Workload, target: float) -> Report:
    baselines = {"plain": bench.baseline(workload, *PLAIN)}
    note = "Avalanche is not installed, so it is skipped: pip install -e '.[bench]'."
    if find_spec("avalanche"):
        baselines["Avalanche"], note = bench.baseline(workload, *AVALANCHE), AVALANCHE_NOTE
    report = against(bench, workload, baselines, target)
    return Report(f"{report.about} {note}", report.figures, report.sides)


def bare_step(bench: Bench, workload: Workload, plain: list[Outcome], target: float | None) -> Report:
    """Steps of tasks 2 to 5, which have every term."""
    product = fmean(seconds for task, seconds in bench.step_seconds(workload).items() if task > 1)
    baseline = fmean(seconds for run in plain for seconds in run.step_seconds[1:])
    return Report(
        f"{describe(bench, workload)} Steady steps with every term, timed inside a run.",
        [Figure("against plain", baseline / product, "x", target), share(bench, workload, 1 / product, 1)],
        {"product": {"step_ms": 1000 * product}, "plain": {"step_ms": 1000 * baseline}},
    )


def cpu_step(bench: Bench, method: str, target: float | None) -> Report:
    plain = bench.baseline(resnet_sweep(bench, method), *PLAIN)
    return bare_step(bench, shortened(method, batches=bench.size, epochs=3), plain.runs, target)


@cache
def plain_on_gpu(bench: Bench, method: str) -> Outcome:
    """Run in this process, to save a start-up. The product's own kernel settings must not slow it."""
    workload = shortened(method, batches=loop.FEWEST_BATCHES_FOR_WORKERS * max(1, bench.size), epochs=1)
    with torch.backends.cudnn.flags(enabled=True, deterministic=method == "icf", allow_tf32=True):
        return train_job(loop.train, bench.jobs(workload)[0].plain())


def gpu_step(bench: Bench, method: str) -> Report:
    workload = shortened(method, batches=50 * bench.size, epochs=2)
    return bare_step(bench, workload, [plain_on_gpu(bench, method)], None if method == "icf" else 10)


def gpu_command(bench: Bench, method: str, *, runs: int) -> Report:
    """The product gets far more steps than the plain loop could take in the time, so rates are compared.

    Tasks 2 to 5 are merged, which keeps four fifths of the steps with every term and saves three captures and
    checkpoints. A real run spreads those over fifty times as many steps.
    """
    batches = GPU_BATCHES[method] * bench.size / math.sqrt(runs)
    epochs = math.ceil(batches / 312)
    workload = shortened(method, batches=batches / epochs, epochs=epochs).plus("tasks=[2,8]", f"seed=range({runs})")
    product, plain = bench.product(workload), plain_on_gpu(bench, method)
    step, plain_step = product.work / product.steps, fmean(plain.step_seconds)
    figures = [
        Figure("against plain, per step", plain_step / step, "x", None if method == "icf" else 10),
        share(bench, workload, product.steps / product.training),
    ]
    projections = {("icf", False): ("the ICF study", STUDY_STEPS, 10), ("ider", True): ("one run", CIFAR_STEPS, 5)}
    if (method, runs == 1) in projections:
        name, steps, minutes = projections[method, runs == 1]
        projected = (product.start_up + steps * step) / 60
        figures.append(
            Figure(f"{name} in full, projected from this rate (an upper estimate)", projected, " min", at_most=minutes)
        )
    return Report(
        f"{describe(bench, workload)} Rates at different lengths: the product's time without start-up, with its "
        "warm-up, evaluation and checkpoints, against the plain loop's median step.",
        figures,
        {
            "product": side(bench, workload, product) | {"step_ms": 1000 * step},
            "plain": {"runs": 1, "steps": plain.steps, "step_ms": 1000 * plain_step},
        },
    )
