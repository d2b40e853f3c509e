"""A run's whole state in one file, written atomically and read with `weights_only=True`."""

import copy
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.optim import Optimizer

from cl_sweeps.errors import SettingError
from cl_sweeps.files import atomic
from cl_sweeps.training.device import others_may_run
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.snapshots import TaskStart, load_snapshot, snapshot

FORMAT = 2
BYTES_PER_SECOND = 10**7  # a few percent of what a disk writes


@dataclass
class Progress:
    """Where a run is, and what it has measured so far."""

    task: int = 0  # finished tasks, with those of the run that this one continues
    epoch: int = 0  # finished epochs of the next task
    steps: int = 0
    train_seconds: float = 0.0
    eval_seconds: float = 0.0
    resumes: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    scores: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # split, then task, then readout
    diagnostics: list[dict[str, float]] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    # By split, each evaluation under `eval_steps`: its "step", its "task", and the "accuracies" of the sets so far
    curves: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    # By split, for each domain: the accuracy of the "untrained" network, and that just "before" its task
    transfer: dict[str, dict[str, list[float]]] = field(default_factory=dict)


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    with ExitStack() as open_file:
        try:
            torch.save(content, open_file.enter_context(atomic(path)))
        except RuntimeError as error:  # on a full disk, torch's writer hides the OSError behind one of its own
            raise error.__context__ or error from None
        with others_may_run():
            open_file.close()


def worth_saving_after(learner: MethodLearner) -> float:
    """Seconds of work that justify a checkpoint: none for a small network, 13 s for ResNet-18 with Adam."""
    states = [
        value for optimizer in learner.task_optimizers for state in optimizer.state.values() for value in state.values()
    ]
    tensors = [value for value in (*learner.state_dict().values(), *states) if isinstance(value, torch.Tensor)]
    seconds = sum({tensor.data_ptr(): tensor.nbytes for tensor in tensors}.values()) / BYTES_PER_SECOND
    return seconds if seconds >= 1 else 0


def save(path: Path, learner: MethodLearner, progress: Progress, start: TaskStart | None) -> list[str]:
    """Write the checkpoint, unless some state cannot be saved. Returns the names of all such state.

    `start` is that of the task under way, and None between tasks.
    """
    content, lost = snapshot(learner, None if start is None else start.attributes_after)
    if start is not None:
        content["start"] = start.before
        lost += start.lost()
    if lost:
        return lost
    content |= {
        "format": FORMAT,
        "progress": vars(progress),
        "optimizers": [optimizer.state_dict()["state"] for optimizer in learner.task_optimizers],
        "groups": [group_options(optimizer) for optimizer in learner.task_optimizers],
    }
    save_tensors(path, content)
    return []


def group_options(optimizer: Optimizer) -> list[dict[str, Any]]:
    """The numbers of each parameter group, which a strategy may have changed. The planned rate is not among them."""
    return [
        {name: value for name, value in group.items() if type(value) in (int, float)}
        for group in optimizer.param_groups
    ]


def is_whole(path: Path) -> bool:
    """`torch.load` does not verify the archive's checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, OSError):
        return False


def read(path: Path) -> dict[str, Any]:
    """The learner's tensors, which may be large and are only copied from, stay in the file. The rest outlives it."""
    content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    return {name: value if name == "state" else copy.deepcopy(value) for name, value in content.items()}


def restore(path: Path, learner: MethodLearner) -> tuple[Progress, TaskStart | None]:
    content = read(path)
    if content["format"] > FORMAT:
        raise SettingError(
            f"{path} has format {content['format']}, which a later cl_sweeps wrote. Upgrade to resume it."
        )
    if content["format"] == 1:
        content = upgraded(content, learner)
    progress = Progress(**content["progress"])
    progress.resumes += 1
    learner.task = learner.scenario.tasks[progress.task if progress.epoch else progress.task - 1]
    load_snapshot(learner, content.get("start") or content)
    start = None
    if progress.epoch:
        start = TaskStart(learner)
    else:
        learner.make_optimizers()
    load_snapshot(learner, content)  # also undoes whatever those hooks have changed
    for optimizer, state in zip(learner.task_optimizers, content["optimizers"], strict=True):
        groups = optimizer.param_groups
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        optimizer.param_groups = groups  # loading copies them, which would detach the shared learning-rate tensor
    for optimizer, options in zip(learner.task_optimizers, content["groups"], strict=False):
        for group, values in zip(optimizer.param_groups, options, strict=False):
            group.update(values)
    return progress, start


def upgraded(content: dict[str, Any], learner: MethodLearner) -> dict[str, Any]:
    """Format 1 had a teacher in each strategy, no kept class means, and no loose state."""
    state, built = dict(content["state"]), learner.state_dict()
    between_tasks = content["progress"]["epoch"] == 0
    for kind, teacher in learner.teachers.items():
        aliases = [name for name, module in learner.named_modules(remove_duplicate=False) if module is teacher]
        # LwF copied the network only when the next task began.
        source = "network" if between_tasks else next(name for name in aliases if name != f"teachers.{kind}")
        state |= {f"{alias}.{key}": state[f"{source}.{key}"] for alias in aliases for key in teacher.state_dict()}
    for name in built.keys() - state.keys():
        if name.endswith(".kept_means"):
            state[name] = state[name.removesuffix("kept_means") + "means"]
    return content | {"state": state, "loose": learner.loose_state.changes()[0], "groups": []}
