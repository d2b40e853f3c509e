"""What a finished run leaves in its folder."""

import hashlib
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from joblib import cpu_count

from cl_sweeps import __version__, metrics
from cl_sweeps.predict import model
from cl_sweeps.store.arrays import CURVES, array_name, write_arrays
from cl_sweeps.store.job import Job
from cl_sweeps.store.layout import Run
from cl_sweeps.store.result import Headline, Online, Result, Scores, finite, keys
from cl_sweeps.sweep import continuation
from cl_sweeps.training.blocks import uses_graphs
from cl_sweeps.training.loop import TaskLoop
from cl_sweeps.training.progress import Progress

ONLY_FINAL = ("accuracy_matrix", "task_il_matrix", "reliability", "class_accuracies")  # not kept for every task


def weights_sha256(network: torch.nn.Module) -> str:
    """A digest of the network's parameters and buffers."""
    digest = hashlib.sha256()
    for name, tensor in network.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()


def split_metrics(progress: Progress, split: str, readout: str) -> dict[str, Any]:
    scores = progress.scores[split]
    summaries = {name: metrics.summarise([task[name] for task in scores]) for name in scores[-1]}
    so_far = [metrics.summarise([task[readout] for task in scores[:count]]) for count in range(1, len(scores) + 1)]
    transfer = progress.transfer.get(split, {})
    return {
        **summaries[readout],
        "forward_transfer": metrics.forward_transfer(**transfer) if "untrained" in transfer else None,
        **online_metrics(progress.curves.get(split)),
        "readouts": {name: {key: summary[key] for key in keys(Scores)} for name, summary in summaries.items()},
        "after_task": [{key: value for key, value in summary.items() if key not in ONLY_FINAL} for summary in so_far],
    }


def online_metrics(points: Sequence[metrics.Point] | None) -> dict[str, Any]:
    found: dict[str, Any] = dict.fromkeys(keys(Online))
    if points:
        found |= {"anytime_accuracy": metrics.anytime_accuracy(points), "curve": metrics.thinned(points)}
        found |= metrics.stability(points)
    return found


def backbone_name(backbone: dict[str, Any]) -> str:
    """As in "convnet", "resnet18", "timm/vit_tiny_patch16_224" or "my_module.MyNetwork"."""
    target = backbone["_target_"]
    if target == "timm":
        return f"timm/{backbone['name']}"
    return f"resnet{backbone['depth']}" if target == "resnet" and "depth" in backbone else target


def versions(network: torch.nn.Module, *, encoded: bool) -> dict[str, str]:
    libraries = ["torch", "torchvision", "lightning", "hydra-core", "numpy"]
    # A user's backbone may have timm's modules too.
    if encoded or any(type(module).__module__.startswith("timm.") for module in network.modules()):
        libraries.append("timm")
    found = {"python": platform.python_version(), "cl_sweeps": __version__}
    return found | {name: version(name) for name in libraries}


def hardware(device: torch.device) -> dict[str, Any]:
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "cpu": torch.cpu.get_capabilities().get("cpu_name") or platform.machine(),
        "cores": cpu_count(),
        "threads": torch.get_num_threads(),
        "system": platform.system(),
    }


def final_arrays(loop: TaskLoop) -> dict[str, np.ndarray]:
    learner, readout = loop.learner, loop.learner.settings.readout
    arrays: dict[str, np.ndarray] = {}
    for split, evaluation in loop.final.items():
        found = {"logits": evaluation.logits[readout], "labels": evaluation.labels}
        if learner.settings.stream.domains is None:  # made domains multiply the images, so one readout's must do
            found |= {f"logits_{name}": logits for name, logits in evaluation.logits.items() if name != readout}
        if learner.scenario.domains and (learner.scenario.paired or split == "test"):  # else the sets share images
            found["domains"] = np.zeros(len(evaluation.labels), dtype=np.int64)
            for number, test_set in enumerate(learner.scenario.tasks[-1].test_sets):
                found["domains"][np.searchsorted(evaluation.indices, test_set.images[split])] = number
        arrays |= {array_name(split, name): array for name, array in found.items()}
    return arrays


def curve_arrays(curves: dict[str, list[dict[str, Any]]]) -> dict[str, np.ndarray]:
    """Every evaluation during training. A set's accuracy is NaN until its task begins."""
    arrays: dict[str, np.ndarray] = {}
    for split, points in curves.items():
        accuracies = np.full((len(points), len(points[-1]["accuracies"])), np.nan)
        for row, point in zip(accuracies, points, strict=True):
            row[: len(point["accuracies"])] = point["accuracies"]
        found = {name: np.array([point[name] for point in points]) for name in ("step", "task")}
        arrays |= {array_name(split, name): array for name, array in (found | {"accuracies": accuracies}).items()}
    return arrays


def save(run: Run, job: Job, loop: TaskLoop) -> dict[str, Any]:
    """Write the run's files. `result.json` comes last, because it marks the run as finished."""
    learner, progress, readout = loop.learner, loop.progress, job.settings.readout
    settings = job.settings.plain()
    splits = {split: split_metrics(progress, split, readout) for split in progress.scores}
    result = {
        **{name: settings[name] for name in keys(Headline)},
        "backbone": backbone_name(settings["backbone"]),
        **splits["test"],
        "validation": splits.get("validation"),
        "diagnostics": progress.diagnostics,
        "checks": progress.checks,
        "weights_sha256": weights_sha256(learner.network),
        **job.public(),
        "classes": learner.scenario.classes,
        "task_classes": [block.stop - block.start for block in learner.scenario.blocks],
        "domains": learner.scenario.domains,
        "test_domains": learner.scenario.test_domains,
        "earlier_tasks": learner.scenario.earlier,
        "parameters": sum(parameter.numel() for parameter in learner.network.parameters()),
        "steps": progress.steps,
        "times": {"train": progress.train_seconds, "eval": progress.eval_seconds},
        "resumes": progress.resumes,
        "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(learner.network, encoded=job.encoder is not None),
        "hardware": hardware(learner.device) | {"graphs": uses_graphs(learner, loop.execution)},
    }
    result = finite(result)
    Result.model_validate(result)
    write_arrays(run.logits, final_arrays(loop))
    if any(progress.curves.values()):
        write_arrays(run.folder / CURVES, curve_arrays(progress.curves))
    model.save(run, learner, job.encoder)
    continuation.save(run, job, learner)
    run.write("history", {"rows": finite(progress.history)})
    run.write("result", result)
    run.prune()
    return result
