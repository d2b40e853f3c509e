"""What users call beside a bare sweep, each as a whole command. No case here downloads anything.

There is no plain loop for these. So each is also given against importing torch, which none that trains can avoid.
"""

import tempfile
from functools import cache
from pathlib import Path

import torch

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Report
from benchmarks.process import run_python
from benchmarks.workloads import Workload
from cl_sweeps.config.overrides import quote_paths
from cl_sweeps.store.layout import Store

README = ("method=icf", "lambda=0.1,1,5", "seed=42,123,456")
FROM_PYTHON = "import sys, cl_sweeps; cl_sweeps.run(*sys.argv[1:])"
PREDICT = "import sys, numpy, cl_sweeps; cl_sweeps.load(sys.argv[1]).predict(numpy.load(sys.argv[2])['x_train'])"


def seconds(*arguments: str | Path) -> float:
    return run_python(*map(str, arguments)).seconds


def sweep_seconds(bench: Bench, workload: Workload, store: Path, *more: str) -> float:
    return seconds("-m", "cl_sweeps", *bench.arguments(workload), *quote_paths([*more, f"store={store}"]), "-m")


def new_folder(bench: Bench) -> Path:
    return Path(tempfile.mkdtemp(dir=bench.folder))


@cache
def importing_torch() -> float:
    return seconds("-c", "import os, torch; os._exit(0)")


def times(about: str, commands: dict[str, float], *figures: Figure) -> Report:
    floor = importing_torch()
    in_imports = [Figure(f"{name}, against importing torch", value / floor, "x") for name, value in commands.items()]
    row = {f"{name} s": value for name, value in (commands | {"importing torch": floor}).items()}
    return Report(about, [*figures, *in_imports], {"product": row})


def readme_sweep(bench: Bench) -> Report:
    store, as_typed = new_folder(bench), ("wandb.mode=offline", "report=null")
    commands = {
        "sweep": sweep_seconds(bench, Workload(README), store, *as_typed),
        "repeated": sweep_seconds(bench, Workload(README), store, *as_typed),
        "report alone": seconds("-m", "cl_sweeps.report", store),
    }
    return times(f"{' '.join(README)}, with W&B offline and the report.", commands)


def from_python(bench: Bench) -> Report:
    workload = Workload(("method=er", "seed=0,1", f"epochs={max(1, round(bench.size))}"))
    command = sweep_seconds(bench, workload, new_folder(bench))
    script = seconds("-c", FROM_PYTHON, *bench.arguments(workload), f"store={new_folder(bench)}")
    about = f"{' '.join(workload.overrides)}, as a command and through cl_sweeps.run."
    return times(about, {"command": command, "script": script}, Figure("script against command", script / command, "x"))


def tuning(bench: Bench) -> Report:
    """A search, the same again once it has finished, and one that stops no trial."""
    workload = Workload(("method=derpp", "tune=30", "seed=0,1", f"epochs={max(1, round(bench.size))}"))
    store = new_folder(bench)
    first, again = sweep_seconds(bench, workload, store), sweep_seconds(bench, workload, store)
    whole_trials = sweep_seconds(bench, workload, new_folder(bench), "tuning.stopping=false")
    commands = {"search": first, "repeated": again, "without stopping": whole_trials}
    figures = Figure("against no stopping", whole_trials / first, "x"), Figure("repeated", again, " s", at_most=3)
    return times(" ".join(workload.overrides), commands, *figures)


def own_images(bench: Bench, classes: int, *overrides: str) -> Workload:
    return Workload(overrides, (max(8, round(250 * bench.size)),) * classes, 8)


def trained_model(bench: Bench) -> Report:
    """One run on a user's images, and then all that can be done with it."""
    workload = own_images(bench, 4, "benchmark=custom", "method=er", "backbone=convnet", "tasks=2", "epochs=1")
    store = new_folder(bench)
    commands = {"train": sweep_seconds(bench, workload, store)}
    (run,) = Store(store).runs()
    commands["predict"] = seconds("-c", PREDICT, run.folder, bench.images(workload))
    commands["export"] = seconds("-m", "cl_sweeps.export", run.folder, store / "model.onnx")
    commands["continue"] = sweep_seconds(bench, own_images(bench, 6), store, f"start_from={run.folder}")
    about = f"{' '.join(workload.overrides)}, on {sum(workload.train):,} synthetic images, which are then predicted."
    return times(f"{about} The run is continued with half as many again.", commands)


def cached_features(bench: Bench) -> Report:
    """The encoder has random weights, which take as long as trained ones."""
    import timm

    weights = new_folder(bench) / "resnet18.pt"
    torch.save(timm.create_model("resnet18").state_dict(), weights)
    encoder = f"encoder={weights}", "encoder_architecture=resnet18", "encoder_size=64"
    workload = own_images(bench, 4, "benchmark=custom", "method=ncm", "tasks=2", *encoder)
    first, second = (sweep_seconds(bench, workload, new_folder(bench)) for _ in range(2))
    about = f"method=ncm on a ResNet-18 at 64 pixels, with {sum(workload.train):,} synthetic images."
    return times(about, {"first": first, "with cached features": second})
