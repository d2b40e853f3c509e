"""Methods on a frozen encoder, against a plain float32 loop that encodes as the peers do.

Size 1 is a fifth of CIFAR-100, and size 5 all of it. The plain loop's passes through the encoder are the same for every
method and seed, and would take a day in all. So they are timed once, with `ncm`, and each method's own work is timed
once, on the features that the product computed.
"""

import math
from functools import cache
from statistics import fmean

import numpy as np

from benchmarks.baseline import Outcome
from benchmarks.bench import Bench, Timing
from benchmarks.comparisons import describe
from benchmarks.figures import Figure, Report
from benchmarks.plain.frozen_methods import METHODS
from benchmarks.workloads import Workload
from cl_sweeps.data.cache import load
from cl_sweeps.data.scenarios.scenario import make_scenario
from cl_sweeps.sweep.inputs import features_of

PLAIN = ("-m", "benchmarks.plain.frozen_loop")
ENCODER = "vit_base_patch16_224.augreg_in21k"
SAMPLE_TRAIN, SAMPLE_TEST = 100, 20  # images per class
SEEDS = 5


def sample(bench: Bench, method: str) -> Workload:
    train, test = max(2, round(SAMPLE_TRAIN * bench.size)), max(1, round(SAMPLE_TEST * bench.size))
    overrides = f"method={method}", "benchmark=cifar100", f"encoder={ENCODER}", "seed=0"
    workload = Workload(overrides, (train,) * 100, test, "cifar100")
    if bench.ranpac_size is not None and "ranpac" in method:
        return workload.plus(f"strategies.ranpac.size={bench.ranpac_size}")
    return workload


@cache
def features_at_hand(bench: Bench) -> str:
    """Have the features in the sitting's cache, and in a file for the plain loop. Returns that file's path."""
    (job,) = bench.jobs(sample(bench, "ncm"))
    dataset = load(job.source)
    features = features_of(job, dataset, make_scenario(dataset, job.settings.stream))
    if len(features.missing):
        bench.product(sample(bench, "ncm"))
        features.look_up()
    np.save(path := bench.folder / "features.npy", features.of_all_images())
    return str(path)


def plain_with_encoder(bench: Bench) -> Timing:
    return bench.baseline(sample(bench, "ncm"), *PLAIN)


def plain_on_features(bench: Bench, method: str) -> Timing:
    return bench.baseline(sample(bench, method), *PLAIN, features_at_hand(bench))


def side(timing: Timing) -> dict[str, float]:
    return {"command_s": timing.usage.seconds, "peak_GB": timing.usage.peak_bytes / 1e9, "accuracy": timing.accuracy}


def agreement(bench: Bench, name: str, product: float, plain: float) -> Figure:
    """The sides differ in precision and in their random numbers. The limit is two standard errors of an accuracy."""
    workload = sample(bench, "ncm")
    limit = 100 / math.sqrt(workload.test * len(workload.train))
    return Figure(f"difference in accuracy, {name}", abs(product - plain), " points", at_most=round(limit, 1))


def about(bench: Bench, workload: Workload, note: str) -> str:
    if bench.size < 1:
        note += " Start-up and solves do not shrink with --size, so the ratio differs from that at size 1."
    in_use = workload.plus(f"encoder={bench.jobs(workload)[0].settings.encoder}")
    return f"{describe(bench, in_use)} {note}"


def first_run(bench: Bench) -> Report:
    workload = sample(bench, "ncm")
    product, plain = bench.product(workload, empty_cache=True), plain_with_encoder(bench)
    return Report(
        about(bench, workload, "The product's cache is empty."),
        [
            Figure("against plain, whole command", plain.usage.seconds / product.usage.seconds, "x", 5),
            agreement(bench, "ncm", product.accuracy, plain.accuracy),
        ],
        {"product": side(product), "plain": side(plain) | encoder_work(plain.runs[0])},
    )


def encoder_work(run: Outcome) -> dict[str, float]:
    return {"images_encoded": run.encoded, "encoder_s": run.encoder_seconds}


def sweep(bench: Bench) -> Report:
    workload = sample(bench, ",".join(METHODS)).plus(f"seed=range({SEEDS})")
    product, whole = bench.product(workload, empty_cache=True), plain_with_encoder(bench)
    plain = {method: plain_on_features(bench, method).runs[0] for method in METHODS}
    seconds = whole.start_up + SEEDS * sum(whole.runs[0].encoder_seconds + run.seconds for run in plain.values())
    figures = [Figure("against plain, whole command", seconds / product.usage.seconds, "x", 50)]
    sides = {
        "product": side(product) | {"runs": len(product.runs)},
        "plain": {"added_up_s": seconds, **encoder_work(whole.runs[0])},
    }
    for method, run in plain.items():
        ours = [one for one in product.runs if one.method == method]
        accuracy = fmean(one.final_accuracy for one in ours)
        figures.append(agreement(bench, method, accuracy, run.final_accuracy))
        sides[method] = {
            "product_s": fmean(one.seconds for one in ours),
            "plain_s": run.seconds,
            "product_accuracy": accuracy,
            "plain_accuracy": run.final_accuracy,
        }
    note = (
        "The product's cache is empty. The plain time is added up: one start-up, and for each run the encoder's "
        "passes, timed once, and its method's own work, timed for one seed."
    )
    return Report(about(bench, workload, note), figures, sides)


def ranpac_fit(bench: Bench) -> Report:
    workload, plain = sample(bench, "ranpac"), plain_on_features(bench, "ranpac")
    product = bench.product(workload)
    return Report(
        about(bench, workload, "Features are at hand. The product's fit includes its calibration and checkpoints."),
        [
            Figure("against the authors' procedure, without start-up", plain.work / product.work, "x", 3),
            agreement(bench, "ranpac", product.accuracy, plain.accuracy),
        ],
        {name: side(timing) | {"fit_s": timing.work} for name, timing in (("product", product), ("plain", plain))},
    )
