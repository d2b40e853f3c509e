"""The fixes since release 0.1.0 that change results, and how to tell that one applies to a stored run."""

import ast
import re
from pathlib import Path
from typing import Any

import numpy as np

from cl_sweeps.data.images import Dataset
from cl_sweeps.data.scenarios.scenario import make_scenario
from cl_sweeps.settings import Settings
from cl_sweeps.store.layout import Run

STREAMING_POLICIES = ("reservoir", "balanced", "greedy")
MEAN_READOUTS = ("nearest_mean", "average_mean")
# What a strategy may use that behaves differently now. `define` does only together with `raw`.
CHANGED_NAMES = r"steps_over|probe|on_train_batch_\w+|on_before_\w+|on_after_backward"
WITHOUT_GRADIENT = r"no_grad|inference_mode"


def changing_fix(settings: Settings, dataset: Dataset, run: Run) -> str | None:
    """What release 0.1.0 did differently for these settings, if anything."""
    stream, transform = settings.stream, settings.transform
    if isinstance(stream.class_order, int):
        return "a seed in class_order now gives the field's order"
    if stream.validation and dataset.validation_count:
        return "the data's own validation images are now used"
    measured = transform.standardise and (transform.mean is None or transform.std is None)
    if measured and (stream.validation or not dataset.test_count):
        return "held-out images no longer enter the normalisation"
    if settings.backbone["_target_"] == "resnet" and settings.backbone["width"] < 16:
        return "a ResNet narrower than 16 now avoids a faulty convolution kernel"
    refreshes = any(spec["_target_"] == "icf" and spec["refresh"] for spec in settings.strategies.values())
    if refreshes and settings.memory in STREAMING_POLICIES:
        return "ICF now refreshes its centroids from the memory as the epoch finds it"
    if settings.readout in MEAN_READOUTS and lacked_a_class(settings, dataset, run):
        return "a class with no stored image can now be predicted"
    if run.finished and run.read("result")["classes"] != make_scenario(dataset, stream).classes:
        return "the classes have other names now"
    return None


def is_blind(run: Run, key: str) -> bool:
    """Release 0.1.0 gave a class with no stored image a mean of zero, and so the same score for every image."""
    if not run.logits.exists() or run.damaged_files():
        return False
    with np.load(run.logits) as stored:
        return key in stored and bool((np.ptp(stored[key][:, : stored["labels"].max() + 1], axis=0) == 0).any())


def lacked_a_class(settings: Settings, dataset: Dataset, run: Run) -> bool:
    if run.finished or not run.checkpoint.exists():
        return is_blind(run, "logits")
    import torch

    content = torch.load(run.checkpoint, map_location="cpu", weights_only=True)
    done = make_scenario(dataset, settings.stream).tasks[: content["progress"]["task"]]
    means = [value for name, value in content["state"].items() if name.endswith(".means")]
    return bool(done) and any(not value[done[-1].seen].any(dim=1).all() for value in means)


def without_blind_readouts(result: dict[str, Any], run: Run) -> dict[str, Any]:
    """Leave out the further readouts that could never predict some class, since today's would score otherwise."""
    blind = [name for name in MEAN_READOUTS if name != result["readout"] and is_blind(run, f"logits_{name}")]

    def kept(split: dict[str, Any]) -> dict[str, Any]:
        return split | {"readouts": {name: scores for name, scores in split["readouts"].items() if name not in blind}}

    return kept(result) | {"validation": result["validation"] and kept(result["validation"])}


def changed_feature(path: Path, source: str) -> str | None:
    """Something that a file of the user's uses, and that may train differently now. It errs on the side of caution."""
    if path.parent.name.startswith("addon_") and (copy := next(path.parent.glob("*.pickle"), None)):
        # A notebook's class has no source, but its names stand in its pickle.
        found = re.search(f"{CHANGED_NAMES}|{WITHOUT_GRADIENT}|define", copy.read_bytes().decode("latin-1"))
        return found[0] if found else None
    tree = ast.parse(source)
    names = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    names |= {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    if {"define", "raw"} <= names:
        return "define"
    if any(map(passes_without_gradient, ast.walk(tree))):
        return "no_grad"
    return min((name for name in names if re.fullmatch(CHANGED_NAMES, name)), default=None)


def passes_without_gradient(node: ast.AST) -> bool:
    """Whether it asks for a pass through the live network with gradients off. That used to spoil a later loss."""
    if isinstance(node, ast.With):
        guards = [item.context_expr for item in node.items]
    elif isinstance(node, ast.FunctionDef) and node.name != "after_step":
        guards = node.decorator_list
    else:
        return False
    calls = [
        call for call in ast.walk(node) if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(".forward")
    ]
    live = any(all(keyword.arg != "network" for keyword in call.keywords) for call in calls)
    return live and any(re.search(WITHOUT_GRADIENT, ast.unparse(guard)) for guard in guards)
