"""What a W&B run holds, and what it must not: a path, or the name of the user or the machine."""

import hashlib
import os
import re
from collections.abc import Iterator
from typing import Any

from cl_sweeps.settings import flatten
from cl_sweeps.store.arrays import confusion
from cl_sweeps.store.labels import headline
from cl_sweeps.store.layout import Run, TrialScores
from cl_sweeps.store.result import numbers

GROUP_LENGTH = 100  # of a group's readable part: W&B allows 128 characters
MAX_CONFUSION_SIDE = 20  # more classes are merged with their neighbours
HUB_NAME = re.compile(r"(hf[-_]hub:[\w.-]+|timm)/[\w.-]+")

# For `wandb.Settings`. By default W&B records the host, the script or notebook, git's state, the packages and more.
NOTHING_OF_THE_MACHINE: dict[str, Any] = {
    "host": "",
    "program": "cl_sweeps",
    "program_abspath": "",
    "program_relpath": "",
    "docker": "",
    "x_jupyter_name": "",
    "x_jupyter_path": "",
    "x_jupyter_root": "",
    "console": "off",
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "disable_job_creation": True,
    "label_disable": True,
    "sagemaker_disable": True,
    "x_disable_stats": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}


def names(job: dict[str, Any]) -> dict[str, str]:
    """For `wandb.Settings`. A group is a condition, so that grouping averages over seeds only."""
    settings = job["settings"]
    label = f"{'trial ' if job.get('trial') else ''}{headline(settings)} {settings['benchmark']}"
    return {
        "run_name": f"{label} seed={settings['seed']}",
        "run_group": f"{label[:GROUP_LENGTH]} {job['condition']}",
        "run_job_type": "trial" if job.get("trial") else settings["method"],
    }


def config(job: dict[str, Any]) -> dict[str, Any]:
    """Flat, with / in the names, since W&B reads a dot as nesting."""
    identity = {name: job[name] for name in ("condition", "name", "data", "code", "pretrained")}
    return {
        name.removeprefix("stream.").replace(".", "/"): without_paths(value)
        for name, value in flatten(job["settings"] | identity)
        if value != {}
    }


def summary(result: dict[str, Any], run: Run) -> dict[str, Any]:
    """The matrices are plain lists: a W&B table costs several requests."""
    found = confusion(run, "test", MAX_CONFUSION_SIDE)
    lists = {
        "accuracy_matrix": result["accuracy_matrix"],
        "class_accuracies": result.get("class_accuracies"),
        "confusion_matrix": found and found[0].tolist(),
    }
    return numbers(result) | {name: value for name, value in lists.items() if value}


def trial_summary(scores: TrialScores) -> dict[str, Any]:
    """Under names of their own, since a stopped trial's accuracy cannot be compared with a run's."""
    latest = {"trial/accuracy": scores.accuracies[-1]} if scores.accuracies else {}
    return {"trial/tasks": len(scores.accuracies), "trial/diverged": scores.diverged is not None, **latest}


def reliability_rows(result: dict[str, Any]) -> Iterator[dict[str, float]]:
    """As history, with each bin's centre for an axis, so that W&B can average the diagram over seeds."""
    bins = result["reliability"]
    for i, count in enumerate(bins["count"]):
        if count:
            row = {"bin": (i + 0.5) / len(bins["count"]), **{name: values[i] for name, values in bins.items()}}
            yield {f"reliability/{name}": value for name, value in row.items()}


def without_paths(value: Any) -> Any:
    """A setting's value, with a digest in place of each path, so that different files still differ."""
    if isinstance(value, dict):
        return {name: without_paths(item) for name, item in value.items()}
    if isinstance(value, list):
        return [without_paths(item) for item in value]
    if isinstance(value, str) and is_path(value):
        return f"path-{hashlib.sha256(os.fsencode(value)).hexdigest()[:8]}"
    return value


def label_without_paths(label: str) -> str:
    """A label is a method followed by `name=value` pairs. A path may hold spaces."""
    method, *pairs = re.split(r" (?=[\w.]+=)", label)
    split = (pair.partition("=") for pair in pairs)
    return " ".join([method, *(f"{name}={without_paths(value)}" for name, _, value in split)])


def is_path(text: str) -> bool:
    """Whether it has a folder in it, which need not exist on this machine, or names a file here."""
    if "/" in text or "\\" in text:
        return not HUB_NAME.fullmatch(text)
    return "." in text and os.path.exists(text)  # noqa: PTH110 (Path.exists raises for a long text)
