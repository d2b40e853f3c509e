"""What a finished run leaves in its folder."""

import hashlib
import platform
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from joblib import cpu_count

from cl_sweeps import __version__, metrics
from cl_sweeps.files import atomic
from cl_sweeps.predict import model
from cl_sweeps.store.job import Job
from cl_sweeps.store.layout import FORMAT, Run
from cl_sweeps.store.result import Headline, Result, Scores, finite, keys
from cl_sweeps.training.blocks import uses_graphs
from cl_sweeps.training.loop import TaskLoop


def weights_sha256(network: torch.nn.Module) -> str:
    """A digest of the network's parameters and buffers."""
    digest = hashlib.sha256()
    for name, tensor in network.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()


def split_metrics(scores: list[dict[str, Any]], readout: str) -> dict[str, Any]:
    summaries = {name: metrics.summarise([task[name] for task in scores]) for name in scores[-1]}
    so_far = [metrics.summarise([task[readout] for task in scores[:count]]) for count in range(1, len(scores) + 1)]
    return {
        **summaries[readout],
        "readouts": {name: {key: summary[key] for key in keys(Scores)} for name, summary in summaries.items()},
        "after_task": [
            {key: value for key, value in summary.items() if not isinstance(value, dict) and not key.endswith("matrix")}
            for summary in so_far
        ],
    }


def backbone_name(backbone: dict[str, Any]) -> str:
    """As in "convnet", "resnet18", "timm/vit_tiny_patch16_224" or "my_module.MyNetwork"."""
    target = backbone["_target_"]
    if target == "timm":
        return f"timm/{backbone['name']}"
    return f"resnet{backbone['depth']}" if target == "resnet" and "depth" in backbone else target


def versions(network: torch.nn.Module) -> dict[str, str]:
    libraries = ["torch", "torchvision", "lightning", "hydra-core", "numpy"]
    if any(type(module).__module__.startswith("timm.") for module in network.modules()):  # also in a user's backbone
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


def save(run: Run, job: Job, loop: TaskLoop) -> dict[str, Any]:
    """Write the run's files. `result.json` comes last, because it marks the run as finished."""
    learner, progress, readout = loop.learner, loop.progress, job.settings.readout
    settings = job.settings.plain()
    splits = {split: split_metrics(scores, readout) for split, scores in progress.scores.items()}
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
        "parameters": sum(parameter.numel() for parameter in learner.network.parameters()),
        "steps": progress.steps,
        "times": {"train": progress.train_seconds, "eval": progress.eval_seconds},
        "resumes": progress.resumes,
        "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(learner.network),
        "hardware": hardware(learner.device) | {"graphs": uses_graphs(learner, loop.execution)},
    }
    result = finite(result)
    Result.model_validate(result)
    arrays: dict[str, Any] = {}
    for split, evaluation in loop.final.items():
        prefix = "" if split == "test" else f"{split}_"
        arrays |= {f"{prefix}logits": evaluation.logits[readout], f"{prefix}labels": evaluation.labels}
        arrays |= {f"{prefix}logits_{name}": logits for name, logits in evaluation.logits.items() if name != readout}
    with atomic(run.logits) as file:
        np.savez(file, format=FORMAT, **arrays)
    model.save(run, learner, job.encoder)
    run.write("history", {"rows": finite(progress.history)})
    run.write("result", result)
    run.prune()
    return result
