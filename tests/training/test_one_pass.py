"""A run of one pass resumes inside that pass, and evaluation between its steps changes nothing."""

import os
import shutil
import signal
import sys

import numpy as np
import pytest
import torch
from commands import RECIPES, cli
from helpers import outcome, own, same_state, train
from lightning.pytorch import Callback

from cl_sweeps import Strategy, Term
from cl_sweeps.training import checkpoint


@pytest.fixture
def one_pass(tiny, monkeypatch):
    """Two tasks of four batches, with a checkpoint after every third step."""
    monkeypatch.setattr("cl_sweeps.training.blocks.BLOCK_STEPS", 3)
    return [*tiny, "tasks=2", "epochs=1", "memory_epochs=1", "batch_size=26", "lr=0.02", "checkpoint_seconds=0"]


def with_checkpoints(settings, folder):
    """An unbroken run, and a copy of each checkpoint that it has written inside a pass."""
    path, left = folder / "checkpoint.pt", {}

    def keep_checkpoint(row, share):
        if path.exists() and (progress := checkpoint.read(path)["progress"])["position"]:
            left[progress["steps"]] = shutil.copy(path, folder / f"{progress['steps']}.pt")

    return train(*settings, checkpoint=path, listener=keep_checkpoint), list(left.values())


def assert_ends_alike(resumed, unbroken):
    assert resumed.progress.resumes == 1
    assert same_state(resumed.learner, unbroken.learner)
    assert outcome(resumed) == outcome(unbroken)
    assert resumed.progress.curves == unbroken.progress.curves
    assert resumed.progress.transfer == unbroken.progress.transfer
    assert resumed.learner.memory.offered == unbroken.learner.memory.offered


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_method_resumes_inside_its_pass_and_is_not_changed_by_evaluation(one_pass, recipe, tmp_path):
    settings = [*one_pass, *recipe.split(), "optimizer.momentum=0.5", "updates_per_batch=2"]
    watched, left = with_checkpoints([*settings, "eval_steps=2", "eval_images=5"], tmp_path)
    assert_ends_alike(train(*settings, "eval_steps=2", "eval_images=5", checkpoint=left[-1]), watched)
    plain = train(*settings)
    assert same_state(watched.learner, plain.learner)
    assert watched.progress.scores == plain.progress.scores


def test_a_domain_stream_resumes_inside_each_of_its_passes(one_pass, tmp_path):
    settings = [*one_pass, "benchmark=quick_domains", "method=derpp", "batch_size=50", "validation=0.2"]
    settings += ["eval_steps=1", "optimizer.name=adam", "optimizer.restart=false", "optimizer.schedule=cosine"]
    unbroken, left = with_checkpoints(settings, tmp_path)
    assert len(left) == 2 and unbroken.progress.transfer
    for path in left:
        assert_ends_alike(train(*settings, checkpoint=path), unbroken)


def test_a_run_can_be_stopped_twice_in_one_pass(one_pass, tmp_path):
    settings = [*one_pass, "method=derpp", "memory=balanced", "batch_size=10", own(CountsInATransient)]
    unbroken, left = with_checkpoints(settings, tmp_path)
    (again := tmp_path / "again").mkdir()
    shutil.copy(left[3], again / "checkpoint.pt")
    resumed = train(*settings, checkpoint=with_checkpoints(settings, again)[1][-1])
    assert resumed.progress.resumes == 2
    assert same_state(resumed.learner, unbroken.learner) and outcome(resumed) == outcome(unbroken)


# Users' code that is exact at the end of an epoch, since each epoch starts it anew


class Shrinks(Strategy):
    def terms(self, learner):
        return {"shrink": Term(lambda step: self.factor(step) * step.forward().logits.square().mean())}


class PlansByTheWeights(Shrinks):
    def begin_epoch(self, learner):
        self.size = learner.network.head.weight.abs().sum().item()
        self.log("size", self.size)

    def plan(self, plan):
        plan.add("factor", np.full(plan.steps, self.size))

    def factor(self, step):
        return step["factor"]


class CountsInATransient(Shrinks):
    transient = ("count",)

    def begin_epoch(self, learner):
        self.count = 0

    def factor(self, step):
        self.count += 1
        return self.count / 10


class CountsInAnUnsavedBuffer(CountsInATransient):
    def build(self, learner):
        self.register_buffer("count", torch.zeros(()), persistent=False)

    def begin_epoch(self, learner):
        self.count.zero_()


class GoesBackToWhatWasBuilt(Shrinks):
    def build(self, learner):
        self.scale = 0.1

    def begin_epoch(self, learner):
        self.scale = 1.0

    def after_step(self, step):
        self.scale = 0.1

    def factor(self, step):
        return self.scale


class DrawsBeforeEachBatch(Shrinks):
    def on_train_batch_start(self, trainer, learner, batch, index):
        last_loss = float(trainer.callback_metrics.get("loss/ce", 0))
        self.scale = (index + last_loss + torch.rand(()).item() + np.random.rand()) / 10

    def factor(self, step):
        return self.scale


class LeavesAGradientForTheNextStep(Strategy):
    def begin_epoch(self, learner):
        learner.network.zero_grad()

    def after_step(self, step):
        step.network.head.bias.grad = step.network.head.bias.detach().clone()


class SavesOnlyWhatOutlivesAnEpoch(Callback):
    def on_train_epoch_start(self, trainer, learner):
        self.count = 0

    def on_after_backward(self, trainer, learner):
        self.count += 1
        learner.network.head.weight.grad /= self.count

    def state_dict(self):
        return {}


@pytest.mark.parametrize(
    "setting",
    [
        own(PlansByTheWeights),
        own(CountsInATransient),
        own(CountsInAnUnsavedBuffer),
        own(GoesBackToWhatWasBuilt),
        own(DrawsBeforeEachBatch),
        own(LeavesAGradientForTheNextStep),
        f"+callbacks.own._target_={__name__}.SavesOnlyWhatOutlivesAnEpoch",
    ],
)
def test_own_code_resumes_inside_a_pass_and_is_not_changed_by_evaluation(one_pass, setting, tmp_path):
    settings = [*one_pass, "method=er", "batch_size=20", setting]
    watched, left = with_checkpoints([*settings, "eval_steps=1"], tmp_path)
    assert_ends_alike(train(*settings, "eval_steps=1", checkpoint=left[-1]), watched)
    assert same_state(watched.learner, train(*settings).learner)


class UsesUpAnIterator(Shrinks):
    transient = ("factors",)

    def begin_epoch(self, learner):
        self.factors = (step / 10 for step in range(learner.steps_per_epoch))

    def factor(self, step):
        return next(self.factors)


class AugmentsFromAGenerator(Strategy):
    def plan(self, plan):
        rng = plan.random("brightness")
        plan.draw("dim", augment=lambda step, name: step.raw(name) * rng.random())
        plan.main += ("dim",)


@pytest.mark.parametrize(("kind", "named"), [(UsesUpAnIterator, "own.factors"), (AugmentsFromAGenerator, "'dim'")])
def test_what_cannot_be_saved_inside_a_pass_resumes_from_the_last_task(one_pass, kind, named, tmp_path, caplog):
    settings = [*one_pass, "method=er", own(kind)]
    unbroken, left = with_checkpoints(settings, tmp_path)
    assert left == [] and named in caplog.text
    assert_ends_alike(train(*settings, checkpoint=tmp_path / "checkpoint.pt"), unbroken)


class KillsItsProcess(Strategy):
    def after_step(self, step):
        if "KILL_AT" in os.environ and step.task.number == 2 and step["position"] == int(os.environ["KILL_AT"]):
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_command_goes_on_inside_its_pass(tiny, tmp_path):
    settings = [*tiny, "method=derpp", "tasks=2", "epochs=1", "batch_size=5", "updates_per_batch=3", "eval_steps=7"]
    settings += [own(KillsItsProcess)]
    environment = os.environ | {"KILL_AT": "55", "PYTHONPATH": os.pathsep.join(sys.path)}
    killed = cli(*settings, f"store={tmp_path}", "workers=1", "checkpoint_seconds=0", env=environment)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    (path,) = tmp_path.glob("runs/*/checkpoint.pt")
    progress = checkpoint.read(path)["progress"]
    assert (progress["task"], progress["position"]) == (1, 50)
    assert_ends_alike(train(*settings, checkpoint=path), train(*settings))
