"""A run's whole state in one file, written atomically and read with `weights_only=True`."""

import zipfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from cl_sweeps.errors import SettingError
from cl_sweeps.files import atomic
from cl_sweeps.training.device import others_may_run
from cl_sweeps.training.learner import Learner

FORMAT = 1
BYTES_PER_SECOND = 10**7  # a few percent of what a disk writes


@dataclass
class Progress:
    """Where a run is, and what it has measured so far."""

    task: int = 0  # finished tasks
    epoch: int = 0  # finished epochs of the next task
    steps: int = 0
    train_seconds: float = 0.0
    eval_seconds: float = 0.0
    resumes: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    scores: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # split, then task, then readout
    diagnostics: list[dict[str, float]] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    with ExitStack() as open_file:
        try:
            torch.save(content, open_file.enter_context(atomic(path)))
        except RuntimeError as error:  # on a full disk, torch's writer hides the OSError behind one of its own
            raise error.__context__ or error from None
        with others_may_run():
            open_file.close()


def worth_saving_after(learner: Learner) -> float:
    """Seconds of work that justify a checkpoint: none for a small network, 13 s for ResNet-18 with Adam."""
    states = [
        value for optimizer in learner.task_optimizers for state in optimizer.state.values() for value in state.values()
    ]
    tensors = [value for value in (*learner.state_dict().values(), *states) if isinstance(value, torch.Tensor)]
    seconds = sum(tensor.nbytes for tensor in tensors) / BYTES_PER_SECOND
    return seconds if seconds >= 1 else 0


def save(path: Path, learner: Learner, progress: Progress) -> None:
    content = {
        "format": FORMAT,
        "progress": vars(progress),
        "state": learner.state_dict(),
        "optimizers": [optimizer.state_dict()["state"] for optimizer in learner.task_optimizers],
        "memory": torch.from_numpy(learner.memory.indices),
        "offered": learner.memory.offered,
        "train_indices": torch.from_numpy(learner.train_indices),
    }
    save_tensors(path, content)


def is_whole(path: Path) -> bool:
    """`torch.load` does not verify the archive's checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, OSError):
        return False


def restore(path: Path, learner: Learner) -> Progress:
    content = torch.load(path, map_location="cpu", weights_only=True)
    if content["format"] > FORMAT:
        raise SettingError(
            f"{path} has format {content['format']}, which a later cl_sweeps wrote. Upgrade to resume it."
        )
    progress = Progress(**content["progress"])
    progress.resumes += 1
    learner.load_state_dict(content["state"])
    learner.memory.indices[:] = content["memory"].numpy()
    learner.memory.offered = content["offered"]
    learner.train_indices = content["train_indices"].numpy()
    learner.task = learner.scenario.tasks[progress.task if progress.epoch else progress.task - 1]
    learner.make_optimizers()
    for optimizer, state in zip(learner.task_optimizers, content["optimizers"], strict=True):
        groups = optimizer.param_groups
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        optimizer.param_groups = groups  # loading copies them, which would detach the shared learning-rate tensor
    return progress
