"""Time cl_sweeps against plain PyTorch loops, in one run, on the hardware at hand.

Images per second count the current task's images, not replayed ones, over the time spent training.
"""

import argparse
import os
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from joblib import cpu_count

from benchmarks import steps
from benchmarks.bench import Bench
from benchmarks.cases import CASES, DEFAULTS, select
from benchmarks.process import CommandFailed
from benchmarks.workloads import SOURCES, Workload
from cl_sweeps.errors import SettingError, TrainingError, command
from cl_sweeps.files import write_json
from cl_sweeps.sweep.launch import process

FORMAT = 1


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=f"Cases: {', '.join(CASES)}")
    parser.add_argument("words", nargs="*", metavar="CASE|SETTING=VALUE", help="such as 'sweep-*' or graphs=true")
    parser.add_argument("--data", type=Path, help="CIFAR-10, as for data.path=; otherwise images are synthetic")
    parser.add_argument("--cifar100", type=Path, help="the same for the encoder-* cases")
    parser.add_argument("--mnist", type=Path, help="the same for the permuted-* cases")
    parser.add_argument("--size", type=float, default=1, help="a factor on the length of the shortened runs")
    parser.add_argument("--cache", type=Path, help="a cache that has features for encoder-ranpac; otherwise a new one")
    parser.add_argument("--ranpac-size", type=int, help="a projection narrower than the paper's, for quicker solves")
    parser.add_argument("--json", type=Path, help="save the results here, after each case")
    return parser


def machine(device: torch.device, precision: str) -> dict[str, Any]:
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "cpu": torch.cpu.get_capabilities().get("cpu_name"),
        "cores": cpu_count(only_physical_cores=True),
        "torch": torch.__version__,
        **{f"{name} GFLOP/s": round(steps.matmul_rate(device, name) / 1e9) for name in sorted({precision, "fp32"})},
    }


def run(bench: Bench, patterns: list[str], output: Path | None) -> bool:
    job = bench.jobs(Workload(()))[0]
    device = steps.device_of(job)
    names = select(patterns or DEFAULTS[device.type])
    images = ", ".join(f"{source}: {bench.data.get(source, 'synthetic')}" for source in SOURCES)
    about = {**machine(device, job.settings.precision), "size": bench.size, "overrides": bench.overrides}
    print(", ".join(f"{name}: {value}" for name, value in about.items()), f"\nImages of {images}", flush=True)
    results: dict[str, Any] = {}
    for name in names:
        started = time.perf_counter()
        try:
            report = CASES[name](bench)
            text, results[name] = str(report), asdict(report)
        except (CommandFailed, TrainingError) as error:
            text, results[name] = f"FAILED: {error}", {"failure": str(error)}
        print(f"\n{name} ({time.perf_counter() - started:.0f} s): {text}", flush=True)
        if output is not None:
            write_json(output, {"format": FORMAT, **about, "images": images, "cases": results})
    return not any("failure" in result for result in results.values())


@command
def main(argv: list[str]) -> int:
    arguments = parser().parse_intermixed_args(argv)
    overrides = [word for word in arguments.words if "=" in word]
    patterns = [word for word in arguments.words if "=" not in word]
    given = {"cifar10": arguments.data, "cifar100": arguments.cifar100, "mnist": arguments.mnist}
    data = {source: path.expanduser().resolve() for source, path in given.items() if path}
    if not 0 < arguments.size <= 1000:
        raise SettingError(f"--size {arguments.size} is not valid: give a factor above 0, and at most 1000.")
    if arguments.json and (arguments.json.is_dir() or not arguments.json.parent.is_dir()):
        raise SettingError(f"--json {arguments.json} is not valid: give a file in a folder that exists.")
    with tempfile.TemporaryDirectory(prefix="cl_sweeps_bench_") as folder:
        os.environ["CL_SWEEPS_CACHE"] = str((arguments.cache or Path(folder, "cache")).expanduser().resolve())
        bench = Bench(Path(folder), data, arguments.size, overrides, arguments.ranpac_size)
        return 0 if run(bench, patterns, arguments.json) else 1


if __name__ == "__main__":
    process.claim()  # bare steps are timed here, so tune this process as the product tunes its own
    sys.exit(main(sys.argv[1:]))
