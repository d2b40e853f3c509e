"""What a finished run keeps so that it can be continued, and a learner that goes on from there."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_sweeps.data.augment import Augmenter
from cl_sweeps.data.bank import ImageBank
from cl_sweeps.data.feature_bank import FeatureBank
from cl_sweeps.data.images import Dataset, check_memory
from cl_sweeps.data.scenarios.continued import continued_scenario
from cl_sweeps.errors import SettingError
from cl_sweeps.files import is_whole, refuse_later_format
from cl_sweeps.memory.base import EMPTY
from cl_sweeps.predict import model
from cl_sweeps.predict.pictures import to_pixels
from cl_sweeps.store.job import Job
from cl_sweeps.store.layout import Run
from cl_sweeps.store.parent import Parent, obstacle
from cl_sweeps.sweep.inputs import feature_table
from cl_sweeps.training.checkpoint import save_tensors
from cl_sweeps.training.method import MethodLearner

FORMAT = 1


def save(run: Run, job: Job, learner: MethodLearner) -> None:
    """The memory with its images, and the state that weights.pt lacks. Teachers are copies of the network."""
    if obstacle(job.settings.plain(), job.origin):
        return
    in_weights = torch.load(run.weights, weights_only=True, mmap=True)["state"].keys()
    teachers = {id(tensor) for tensor in learner.teachers.state_dict(keep_vars=True).values()}
    state = learner.state_dict(keep_vars=True)
    derived = model.derived(learner)  # the next evaluation works it out again
    memory = learner.memory
    images, rows = np.unique(memory.items, return_inverse=True)
    slots = np.full(memory.slots, EMPTY)
    slots[memory.filled] = rows
    content = {
        "format": FORMAT,
        "state": {
            name: tensor.detach().cpu()
            for name, tensor in state.items()
            if name not in in_weights and id(tensor) not in teachers and not model.is_within(name, derived)
        },
        "attributes": learner.loose_state.changes()[0]["values"],
        "images": learner.bank.take(torch.from_numpy(images).to(learner.device)).cpu(),
        "labels": torch.from_numpy(learner.scenario.labels[images]),
        "slots": torch.from_numpy(slots),  # the row of each slot's image
        "offered": memory.offered,
    }
    save_tensors(run.continuation, content)


def read(path: Path) -> dict[str, Any]:
    if not is_whole(path):
        raise SettingError(f"{path} is missing or damaged. Restore it, or repeat its run's command with force=true.")
    content = torch.load(path, weights_only=True, mmap=True)
    refuse_later_format(path, content["format"], FORMAT)
    return content


def continued_learner(job: Job, dataset: Dataset, device: torch.device | None, *, rehearsal: bool) -> MethodLearner:
    """Given a device, it is placed there with the new data and all that the first run has learned."""
    assert job.parent is not None
    parent = Parent.at(job.parent)
    weights, kept = model.read(parent.run.folder), read(parent.run.continuation)
    earlier = replace(parent.earlier, memory_labels=kept["labels"].numpy(), memory_slots=len(kept["slots"]))
    learner = MethodLearner(
        job.settings, continued_scenario(dataset, job.settings.stream, earlier), tuple(weights["shape"])
    )
    if device is None:
        return learner
    learner.place(joined_bank(job, dataset, learner, weights, kept["images"], device, rehearsal=rehearsal))
    grow_into(learner, weights["state"] | kept["state"])
    learner.loose_state.restore_values(kept["attributes"])
    learner.update_teachers()
    slots = kept["slots"].numpy()
    learner.memory.indices[: len(slots)] = np.where(slots == EMPTY, EMPTY, slots + len(dataset.labels))
    learner.memory.offered = kept["offered"]
    return learner


def joined_bank(
    job: Job,
    dataset: Dataset,
    learner: MethodLearner,
    weights: dict[str, Any],
    stored: Tensor,
    device: torch.device,
    *,
    rehearsal: bool,
) -> ImageBank:
    """The new images, in the form in which the first run read its own, and then those of its memory."""
    scenario, shape, transform = learner.scenario, learner.shape, job.settings.transform
    if job.encoder is not None:
        features, levels = feature_table(job, dataset, scenario, device, rehearsal=rehearsal)
        return FeatureBank(np.concatenate([features, stored.flatten(1).numpy()]), scenario.labels, levels, device)
    check_memory(len(dataset.labels) * int(np.prod(shape)), "Use fewer images at a time")
    new = to_pixels(dataset.files or dataset.pixels, shape, weights["levels"])
    pixels = torch.cat([torch.from_numpy(new), stored]).to(device)
    statistics = {"mean": weights["mean"], "std": weights["std"]}
    augmenter = Augmenter(shape, pad=transform.pad, flip=transform.flip, device=device, **statistics)
    return ImageBank(pixels, torch.from_numpy(scenario.labels).to(device), augmenter, weights["levels"])


@torch.no_grad()
def grow_into(learner: MethodLearner, state: dict[str, Tensor]) -> None:
    """Copy each tensor into the leading corner of the learner's. What lies beyond is for the new classes."""
    built = learner.state_dict()
    for name, old in state.items():
        new = built.get(name)
        if new is None or new.ndim != old.ndim or any(np.less(new.shape, old.shape)):
            raise SettingError(f"start_from: the run's {name} does not fit today's code. Train it again first.")
        if name.endswith("feedback.weight"):  # IDER's uniform second input then has the effect that it had
            new.copy_(old.mean(dim=1, keepdim=True).expand_as(new))
        new[tuple(map(slice, old.shape))].copy_(old)
