"""Ways to drive training from a test, from a whole run down to a single step."""

import shutil

import pytest
import torch
from commands import make_job
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from cl_sweeps.sweep import work
from cl_sweeps.training.blocks import capturable
from cl_sweeps.training.device import running_on
from cl_sweeps.training.loop import TaskLoop
from cl_sweeps.training.row import Row
from cl_sweeps.training.update import Update


def device_of(job):
    return torch.device("cuda:0" if job.execution.device == "cuda" else job.execution.device)


def make_learner(*overrides):
    job = make_job(*overrides)
    return work.build(job, device_of(job))


def train(*overrides, checkpoint=None, listener=lambda row, share: None):
    """Train in this process, with no store. Returns the loop, which has `.learner` and `.progress`."""
    job = make_job(*overrides)
    with running_on(device_of(job), job.execution.threads or 1):
        loop = TaskLoop(make_learner(*overrides), job.execution, checkpoint, listener)
        loop.run()
    return loop


def own(kind, name="own"):
    """The setting that adds a strategy from a test's own module."""
    return f"+strategies.{name}._target_={kind.__module__}.{kind.__name__}"


def weights(*overrides):
    """The trained network's state as one vector."""
    return torch.cat([value.flatten().float() for value in train(*overrides).learner.network.state_dict().values()])


class Stopped(Exception):
    """Stands in for a kill."""


def learner_inside(task, *overrides):
    """A learner that has trained the first epoch of a task."""
    job = make_job(*overrides)
    learner = make_learner(*overrides)

    def stop(row, share):
        if row["task"] == task and row["epoch"] >= 1:
            raise Stopped

    with pytest.raises(Stopped), running_on(device_of(job), 1):
        TaskLoop(learner, job.execution, None, stop).run()
    return learner


def planned_step(learner, position=0, epoch=1):
    table, shapes = learner.make_plan(epoch).pack(learner.device)
    shape = shapes[position]
    step = learner.step(Row(table[position], shape), shape)
    step.planned_by = learner
    return step


def same_state(first, second):
    one, other = first.state_dict(), second.state_dict()
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def outcome(loop):
    return loop.progress.scores, loop.progress.history, loop.learner.memory.indices.tolist()


def check_resume(settings, tmp_path):
    """Keep what a kill would leave at three moments of a run, and finish the run from each."""
    path = tmp_path / "checkpoint.pt"
    left = {}

    def keep_checkpoint(row, share):
        if path.exists():
            position = torch.load(path, weights_only=True)["progress"]
            position = position["task"], position["epoch"]
            if position not in left:
                left[position] = shutil.copy(path, tmp_path / f"{position}.pt")

    unbroken = train(*settings, "checkpoint_seconds=0", checkpoint=path, listener=keep_checkpoint)
    first_epoch, *later = sorted(left)
    task_ends = [position for position in later if position[1] == 0]
    epoch_ends = [position for position in later if position[1] > 0]
    for position in (first_epoch, *task_ends[-1:], *epoch_ends[-1:]):
        resumed = train(*settings, checkpoint=left[position])
        assert resumed.progress.resumes == 1
        assert same_state(resumed.learner, unbroken.learner), position
        assert outcome(resumed) == outcome(unbroken), position


class Recorder(TorchDispatchMode):
    """Lists each operation with its shapes and Python values, which is what a CUDA graph freezes."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        def describe(value):
            return (value.shape, value.dtype) if isinstance(value, torch.Tensor) else repr(value)

        if not str(operation).startswith("profiler."):
            self.calls.append((operation, tree_map(describe, (args, kwargs))))
        return operation(*args, **(kwargs or {}))


def needs_the_host(operation, described):
    """Whether a CUDA graph could not replay it: it reads values, copies Python data, or draws random numbers."""
    if str(operation).startswith(("aten.index.", "aten.index_put")):
        return "torch.bool" in str(described[0][1])
    tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape, torch.Tag.nondeterministic_seeded}
    return bool(tags & set(operation.tags)) or str(operation).startswith("aten.lift_fresh")


def check_capture(tiny, recipe, monkeypatch):
    learner = learner_inside(1 if recipe == "method=joint" else 2, *tiny, *recipe.split(), "batch_size=8")
    assert capturable(learner)
    update = Update(learner)
    plans = [learner.make_plan(epoch).pack(learner.device) for epoch in (1, 2)]
    steps = [(table[position], shapes[position]) for table, shapes in plans for position in (0, 1)]
    for name in ("tolist", "numpy"):  # these two bypass the dispatcher
        monkeypatch.setattr(torch.Tensor, name, None)
    for optimizer in learner.task_optimizers:  # the CPU's fused kernels read the rate; CUDA's do not
        monkeypatch.setattr(optimizer, "step", lambda: None)
    update(*steps[0])
    addresses = [tensor.data_ptr() for tensor in learner.state_dict().values()]
    traces = []
    for step in steps:
        assert step[1] == steps[0][1]
        with Recorder() as recorder:
            update(*step)
        traces.append(recorder.calls)
    assert [call for call in traces[0] if needs_the_host(*call)] == []
    assert all(trace == traces[0] for trace in traces)
    assert addresses == [tensor.data_ptr() for tensor in learner.state_dict().values()]
