"""A run's whole state in one file, written atomically and read with `weights_only=True`."""

import copy
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch.optim import Optimizer

from cl_sweeps.files import atomic, refuse_later_format
from cl_sweeps.training.device import others_may_run
from cl_sweeps.training.inside_pass import PassStart
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.progress import Progress
from cl_sweeps.training.snapshots import TaskStart, load_snapshot, snapshot

FORMAT = 3  # 2 had no checkpoint inside a pass
BYTES_PER_SECOND = 10**7  # a few percent of what a disk writes
FEW_TASKS = 10  # beyond these, the scores and the history may be most of a checkpoint
WORK_PER_SAVE = 100  # seconds, for each second that saving then takes
LEAST_SHARED = 256  # values. Smaller tensors are many, and not worth comparing


def share_equal(state: dict[str, Any]) -> None:
    """Let equal tensors, such as a network's and its teacher's, be one object, which `torch.save` writes once."""
    distinct: defaultdict[Any, list[torch.Tensor]] = defaultdict(list)
    for name, value in state.items():
        if type(value) is torch.Tensor and value.layout is torch.strided and value.numel() >= LEAST_SHARED:
            alike = distinct[value.shape, value.dtype, value.device]
            state[name] = next((earlier for earlier in alike if torch.equal(earlier, value)), value)
            if state[name] is value:
                alike.append(value)


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    """Whoever reads the file must copy the tensors under "state", since equal ones share their storage."""
    share_equal(content.get("state", {}))
    with ExitStack() as open_file:
        try:
            torch.save(content, open_file.enter_context(atomic(path)))
        except RuntimeError as error:  # on a full disk, torch's writer hides the OSError behind one of its own
            raise error.__context__ or error from None
        with others_may_run():
            open_file.close()


def worth_saving_after(learner: MethodLearner, last_took: float) -> float:
    """Seconds of work that justify a checkpoint: none for a small network, 13 s for ResNet-18 with Adam.

    `last_took` is the time that the previous checkpoint took to write.
    """
    states = [
        value for optimizer in learner.task_optimizers for state in optimizer.state.values() for value in state.values()
    ]
    tensors = [value for value in (*learner.state_dict().values(), *states) if isinstance(value, torch.Tensor)]
    seconds = sum({tensor.data_ptr(): tensor.nbytes for tensor in tensors}.values()) / BYTES_PER_SECOND
    for_size = seconds if seconds >= 1 else 0
    return for_size if learner.task.number <= FEW_TASKS else max(for_size, WORK_PER_SAVE * last_took)


def save(
    path: Path, learner: MethodLearner, progress: Progress, start: TaskStart | None, pass_start: PassStart | None
) -> list[str]:
    """Write the checkpoint, unless some state cannot be saved. Returns the names of all such state.

    `start` is that of the task under way, and None between tasks. `pass_start` is None except inside a pass.
    """
    since = None if start is None else start.attributes_after
    content, lost = snapshot(learner, since if pass_start is None else pass_start.attributes)
    if start is not None:
        content["start"] = start.before
        lost += start.lost()
    if pass_start is not None:
        content["pass"], lost_in_pass = pass_start.changes()
        lost += lost_in_pass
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


def read(path: Path) -> dict[str, Any]:
    """The learner's tensors, which may be large and are only copied from, stay in the file. The rest outlives it."""
    content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    return {name: value if name == "state" else copy.deepcopy(value) for name, value in content.items()}


def restore(path: Path, learner: MethodLearner) -> tuple[Progress, TaskStart | None, dict[str, Any] | None]:
    """Returns the progress, the start of the task under way, and the content if it is still to be loaded.

    That is so inside a pass, which must first be planned again from the task's start.
    """
    content = read(path)
    refuse_later_format(path, content["format"], FORMAT)
    if content["format"] == 1:
        content = upgraded(content, learner)
    progress = Progress(**content["progress"])
    progress.resumes += 1
    inside_task = progress.epoch or progress.position
    learner.task = learner.scenario.tasks[progress.task if inside_task else progress.task - 1]
    load_snapshot(learner, content | (content.get("start") or {}))
    start = None
    if inside_task:
        start = TaskStart(learner)
    else:
        learner.make_optimizers()
    if progress.position:
        return progress, start, content
    load(learner, content)
    return progress, start, None


def load(learner: MethodLearner, content: dict[str, Any]) -> None:
    """Call it once the hooks that make the task's optimisers have run again. It undoes whatever they have changed."""
    load_snapshot(learner, content)
    for optimizer, state in zip(learner.task_optimizers, content["optimizers"], strict=True):
        groups = optimizer.param_groups
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        optimizer.param_groups = groups  # loading copies them, which would detach the shared learning-rate tensor
    for optimizer, options in zip(learner.task_optimizers, content["groups"], strict=False):
        for group, values in zip(optimizer.param_groups, options, strict=False):
            group.update(values)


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
