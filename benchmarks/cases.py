"""Every case by name, with its target, and the sets that run by default."""

from collections.abc import Callable
from fnmatch import filter as matching
from functools import partial

from benchmarks import comparisons, interfaces, limits, pretrained
from benchmarks.bench import Bench
from benchmarks.comparisons import quick_sweep, resnet_sweep, single_run, small_sweep, sweep, with_avalanche
from benchmarks.figures import Report
from cl_sweeps.errors import SettingError

Case = Callable[[Bench], Report]

SWEEP_TARGETS = {"icf": 2.4, "er": 2.1, "derpp": 2.1, "ider": 3.2}
STEP_TARGETS = {"icf": 2.1, "ider": 2.8}
ICF_STUDY = ("benchmark=cifar10_icf", "seed=42,123,456")

INTERFACES: dict[str, Case] = {
    "readme": interfaces.readme_sweep,
    "tune": interfaces.tuning,
    "python": interfaces.from_python,
    "model": interfaces.trained_model,
    "features": interfaces.cached_features,
}

DEFAULTS = {
    "cpu": [
        *(f"{kind}-{method}" for kind in ("quick", "small") for method in ("er", "derpp", "ider")),
        *INTERFACES,
        "help",
        "sweep-*",
        *(f"{kind}-{method}" for kind in ("step", "single", "fp32") for method in ("icf", "ider")),
        "buffer-derpp",
        "buffer-ider",
        "tasks-icf",
        "tasks-ider",
        "short-er",
        "memory",
    ],
    "cuda": ["gpu-step-*", "gpu-single-er", "gpu-single-ider", "gpu-sweep-*"],
}


def cpu_cases(method: str) -> dict[str, Case]:
    compare = with_avalanche if method in ("er", "derpp") else sweep
    light_target = None if method == "icf" else 3
    return {
        "sweep": lambda bench: compare(bench, resnet_sweep(bench, method), SWEEP_TARGETS[method]),
        "step": partial(comparisons.cpu_step, method=method, target=STEP_TARGETS.get(method)),
        "single": lambda bench: single_run(bench, resnet_sweep(bench, method)),
        "fp32": lambda bench: sweep(bench, resnet_sweep(bench, method), None, "precision=fp32"),
        "quick": lambda bench: sweep(bench, quick_sweep(bench, method), light_target, whole=True),
        "quickfp32": lambda bench: sweep(bench, quick_sweep(bench, method), None, "precision=fp32"),
        "small": lambda bench: sweep(bench, small_sweep(bench, method), light_target, whole=True),
        "buffer": partial(limits.large_buffer, method=method),
        "tasks": partial(limits.many_tasks, method=method),
        "short": partial(limits.short_tasks, method=method),
    }


def gpu_cases(method: str) -> dict[str, Case]:
    return {
        "gpu-step": partial(comparisons.gpu_step, method=method),
        "gpu-single": partial(comparisons.gpu_command, method=method, runs=1),
        "gpu-sweep": partial(comparisons.gpu_command, method=method, runs=8),
    }


CASES: dict[str, Case] = {
    "help": limits.help_time,
    "memory": limits.peak_memory,
    **INTERFACES,
    **{f"{kind}-{method}": case for method in SWEEP_TARGETS for kind, case in cpu_cases(method).items()},
    **{f"{kind}-{method}": case for method in comparisons.GPU_BATCHES for kind, case in gpu_cases(method).items()},
    "encoder-first": pretrained.first_run,
    "encoder-sweep": pretrained.sweep,
    "encoder-ranpac": pretrained.ranpac_fit,
    **{f"permuted-{method}": partial(comparisons.domain_run, method=method) for method in ("er", "derpp")},
    "full-ider": partial(limits.in_full, commands=[("method=ider", "benchmark=cifar10")], minutes=5),
    "full-icf-study": partial(
        limits.in_full,
        commands=[
            ("method=icf", "lambda=0.1,1,5,10,20,50", *ICF_STUDY),
            ("method=finetune,replay,icf_only", *ICF_STUDY),
        ],
        minutes=10,
    ),
}


def select(patterns: list[str]) -> list[str]:
    if unknown := [pattern for pattern in patterns if not matching(CASES, pattern)]:
        raise SettingError(f"There is no case {unknown[0]!r}. Choose from: {', '.join(CASES)}.")
    return list(dict.fromkeys(name for pattern in patterns for name in matching(CASES, pattern)))
