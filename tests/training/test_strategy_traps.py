"""What a newcomer's strategy does by nature is either right, or refused by name."""

import copy
import json
import random

import numpy as np
import pytest
import torch
from commands import make_job
from helpers import check_resume, make_learner, own, planned_step, same_state, train, weights
from torch.nn import functional as F
from torchvision.transforms import v2

import cl_sweeps
from cl_sweeps import SettingError, Strategy, Term
from cl_sweeps.errors import TrainingError
from cl_sweeps.store.layout import Run
from cl_sweeps.sweep import work
from cl_sweeps.training.update import Update


@pytest.fixture
def short(tiny):
    return [*tiny, "method=er", "tasks=2", "precision=fp32"]


def cross_entropy(output):
    return F.cross_entropy(output.logits, output.labels)


class Replay(Strategy):
    def plan(self, plan):
        plan.draw("mine", augment=False)

    def terms(self, learner):
        return {"mine": Term(self.loss)}

    def loss(self, step):
        return cross_entropy(step.forward("mine"))


# Passes


class Peeks(Replay):
    def loss(self, step):
        with torch.no_grad():
            step.forward("mine")
        return super().loss(step)


class PeeksInInferenceMode(Replay):
    def loss(self, step):
        with torch.inference_mode():
            step.forward("mine")
        return super().loss(step)


class PeeksInEvalMode(Replay):
    def loss(self, step):
        with torch.no_grad(), step.network.in_mode(training=False):
            step.forward("mine")
        return super().loss(step)


class ProbesANewPass(Replay):
    def probe(self, step):
        return {"confidence": step.forward("stream").logits.max()}


class MeasuresTestImages(Replay):
    def measure(self, learner, evaluation):
        return {"largest": next(learner.steps_over(evaluation.indices)).forward().logits.max()}


class ReadsItsTask(Replay):
    def end_task(self, learner):
        found = torch.cat([step.forward().features for step in learner.steps_over(learner.task.train)])
        assert torch.equal(found, learner.features(learner.task.train))


@pytest.mark.parametrize(
    "kind", [Peeks, PeeksInInferenceMode, PeeksInEvalMode, ProbesANewPass, MeasuresTestImages, ReadsItsTask]
)
def test_looking_at_a_pass_does_not_change_what_is_trained(short, kind):
    assert torch.equal(weights(*short, own(kind), "diagnostics_every=1"), weights(*short, own(Replay)))


class TakesATarget(Replay):
    def loss(self, step):
        logits = step.forward("mine").logits
        with torch.no_grad():
            target = step.forward("mine").logits
        assert logits.requires_grad and not target.requires_grad
        return F.mse_loss(logits, target.roll(1, 0))


def test_a_pass_asked_for_without_gradients_has_none(short):
    assert train(*short, own(TakesATarget)).progress.history[0]["loss/mine"] > 0


def test_short_lived_copies_of_the_network_each_get_their_own_pass(short):
    learner = make_learner(*short)
    step = planned_step(learner)
    for value in range(20):
        twin = copy.deepcopy(learner.network)
        twin.head.weight.data.zero_()
        twin.head.bias.data.fill_(value)
        assert (step.forward(network=twin).logits == value).all()
        del twin


@pytest.mark.parametrize("read", [lambda step: step.batch().images, lambda step: step.forward().logits])
def test_a_shared_tensor_that_was_changed_in_place_is_not_handed_out_again(short, read):
    step = planned_step(make_learner(*short))
    read(step).mul_(2)
    with pytest.raises(TrainingError, match="changed in place"):
        read(step)


# Images


class DefinesFromRaw(Replay):
    def loss(self, step):
        step.define("x", step.raw("mine"), step.batch("mine").labels)
        return cross_entropy(step.forward("x"))


class DefinesFromBatch(Replay):
    def loss(self, step):
        step.define("x", step.batch("mine").images.clone(), step.batch("mine").labels)
        return cross_entropy(step.forward("x"))


@pytest.mark.parametrize("kind", [DefinesFromRaw, DefinesFromBatch])
def test_a_defined_batch_trains_as_the_planned_one(short, kind):
    torch.testing.assert_close(weights(*short, own(kind)), weights(*short, own(Replay)), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda images: images.flip(3),
        lambda images: torch.cat(images.split(4)[::-1]),
        lambda images: 0.3 * images + 0.7 * images[torch.arange(len(images)).roll(1)],
        v2.RandomHorizontalFlip(p=1),
    ],
)
def test_both_kinds_of_images_stay_right_through_a_change(short, change):
    step = next((learner := make_learner(*short)).steps_over(learner.task.train[:8]))
    batch = step.batch()
    step.define("from raw", change(step.raw("stream")), batch.labels)
    step.define("from batch", change(batch.images), batch.labels)
    for name in ("from raw", "from batch"):
        torch.testing.assert_close(step.batch(name).inputs, change(batch.inputs))


@pytest.mark.parametrize(
    "make",
    [
        lambda step: torch.rand(16, 1, 28, 28),
        lambda step: step.raw("stream") + step.batch("stream").images,
        lambda step: (step.raw("stream") - 0.29) / 0.35,
    ],
)
def test_images_of_no_clear_kind_are_refused_until_it_is_given(short, make):
    step = planned_step(make_learner(*short))
    images, labels = make(step), step.batch("stream").labels
    with pytest.raises(TrainingError, match="normalised=False"):
        step.define("x", images, labels)
    step.define("x", images, labels, normalised=True)
    assert torch.equal(step.batch("x").inputs, images)


def test_a_network_refuses_raw_images(short):
    step = planned_step(make_learner(*short))
    with pytest.raises(TrainingError, match=r"step\.normalise"):
        step.network(step.raw("stream"))
    assert step.network(step.normalise(step.raw("stream"))).shape == (16, 10)


class ReadsTheFirstTask(Strategy):
    def end_task(self, learner):
        learner.features(learner.scenario.tasks[0].train)


class ReadsTestImages(Strategy):
    def begin_task(self, learner):
        learner.steps_over(learner.scenario.held_out["test"])


@pytest.mark.parametrize("kind", [ReadsTheFirstTask, ReadsTestImages])
def test_passes_between_steps_get_only_the_tasks_and_the_memorys_images(short, kind):
    with pytest.raises(TrainingError, match="neither the task nor the memory"):
        train(*short, own(kind))


def test_a_check_is_listed_only_if_it_had_something_to_check(short):
    assert train(*short).progress.checks == ["only_task_and_memory_images"]
    assert train(*short, "method=finetune").progress.checks == []
    assert "memory_quota" not in train(*short, "method=replay", "buffer=0").progress.checks


class WatchesTheMemory(Strategy):
    def plan(self, plan):
        plan.draw("all", 30)

    def after_step(self, step):
        assert sorted(step["all.index"].tolist()) == sorted(self.memory.items)

    def build(self, learner):
        self.memory = learner.memory


def test_the_memory_is_that_of_the_step(short):
    assert len(train(*short, own(WatchesTheMemory)).learner.memory) == 30


# What hooks return


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda step: step.forward().logits.sum(dim=1), r"'mine' must return one number.*\(16,\)"),
        (lambda step: None, "'mine' must return one number"),
    ],
)
def test_a_term_that_is_not_one_number_is_named(short, loss, message):
    learner = make_learner(*short)
    learner.strategies[0].terms = lambda learner: {"mine": Term(loss)}
    with pytest.raises(TrainingError, match=message):
        Update(learner).backward(planned_step(learner, epoch=0))


class Detached(Replay):
    def loss(self, step):
        return super().loss(step).detach()


class ReturnsAFloat(Replay):
    def loss(self, step):
        return super().loss(step).item()


class ReturnsBareLosses(Replay):
    def terms(self, learner):
        return {"mine": self.loss}


class ProbesAVector(Strategy):
    def probe(self, step):
        return {"rows": step.forward().logits[:, 0]}


class ScoresSeenClasses(Strategy):
    def readouts(self):
        return {"seen": lambda step: step.forward().logits[:, step.task.seen]}


class ForgetsToReturnIndices(Strategy):
    def train_indices(self, learner, indices):
        indices[:10]


class TakesAPlannedName(Strategy):
    def plan(self, plan):
        plan.add("position", np.ones(plan.steps))


class Misspells(Strategy):
    def end_tasks(self, learner):
        pass


class InventsAHook(Strategy):
    def on_task_end(self, learner):
        pass


class HasOnlyALoss(Strategy):
    def loss(self, step):
        return step.forward().logits.sum()


class KeepsTheLearner(Strategy):
    def build(self, learner):
        self.learner = learner


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Detached, "'mine' has no gradient"),
        (ReturnsAFloat, "'mine' has no gradient"),
        (ReturnsBareLosses, "terms of strategies.own must return a dict"),
        (ProbesAVector, "'rows' of probe of strategies.own must be one number"),
        (ScoresSeenClasses, "seen readout must score all classes"),
        (ForgetsToReturnIndices, "train_indices of strategies.own"),
        (TakesAPlannedName, "'position' already"),
        (Misspells, "end_tasks is no hook.*Did you mean end_task"),
        (InventsAHook, "on_task_end is no hook"),
        (HasOnlyALoss, "loss would never be called"),
        (KeepsTheLearner, "keeps the learner as self.learner"),
    ],
)
def test_a_mistake_is_named(short, kind, message):
    with pytest.raises((SettingError, TrainingError), match=message):
        train(*short, own(kind))


class MeasuresNothing(Strategy):
    def measure(self, learner, evaluation):
        return {"nan": float("nan"), "inf": torch.tensor(torch.inf), "none": None, "one": np.float32(1)}


def test_a_measure_that_is_not_finite_is_left_out_of_the_result(short, tmp_path):
    work.train(make_job(*short, own(MeasuresNothing)), Run(tmp_path), "cpu", lambda row, share: None)
    assert json.loads((tmp_path / "result.json").read_text())["diagnostics"] == [{"one": 1.0}] * 2


# State


class KeepsPlainAttributes(Strategy):
    def __init__(self):
        super().__init__()
        self.steps, self.by_class, self.counts = 0, {}, np.zeros(10)

    def terms(self, learner):
        return {"shrink": Term(self.loss)}

    def loss(self, step):
        earlier = sum(value.sum() for value in self.by_class.values())
        return step.forward().logits.square().mean() * (self.steps + self.counts.max() + earlier) / 1000

    def after_step(self, step):
        self.steps += 1
        self.counts[step.batch().labels.numpy()] += 1
        self.by_class[int(step.batch().labels[0])] = step.batch().images[:1, :, :2, :2] * 0.1

    def readouts(self):
        return {"by_count": lambda step: step.forward().logits - torch.from_numpy(self.counts).float()}


class FreezesTheFirstHalf(Strategy):
    def begin_task(self, learner):
        if learner.task.number == 2:
            learner.network.first.requires_grad_(False).eval()


class DrawsFromGlobalGenerators(Strategy):
    def plan(self, plan):
        plan.add("noise", np.random.rand(plan.steps) + torch.rand(plan.steps).numpy())

    def terms(self, learner):
        return {"noise": Term(self.loss)}

    def loss(self, step):
        return step.forward().logits.square().mean() * step["noise"] * random.random() * np.random.rand()


class DecaysItsOwnRate(Strategy):
    def optimizers(self, learner):
        return [torch.optim.SGD(learner.network.head.parameters(), lr=0.1)]

    def on_before_zero_grad(self, trainer, module, optimizer):
        if optimizer is not module.optimizer:
            optimizer.param_groups[0]["lr"] *= 0.9


class GrowsAModule(Strategy):
    def end_task(self, learner):
        self.old = copy.deepcopy(learner.network).requires_grad_(False).eval()

    def terms(self, learner):
        return {"old": Term(self.loss)} if learner.task.number > 1 else {}

    def loss(self, step):
        assert not self.old.training
        return F.mse_loss(step.forward().logits, step.forward(network=self.old).logits)


class KeepsAGenerator(Replay):
    def build(self, learner):
        self.rng = np.random.default_rng(0)

    def loss(self, step):
        return super().loss(step) * self.rng.random()


@pytest.mark.parametrize(
    "kind", [KeepsPlainAttributes, FreezesTheFirstHalf, DrawsFromGlobalGenerators, DecaysItsOwnRate]
)
def test_state_outside_buffers_resumes_exactly(short, kind, tmp_path):
    check_resume([*short, own(kind), "eval_every=1"], tmp_path)


@pytest.mark.parametrize(("kind", "named"), [(GrowsAModule, "strategy.own.old"), (KeepsAGenerator, "strategy.own.rng")])
def test_no_checkpoint_is_written_that_would_resume_wrongly(short, kind, named, tmp_path, caplog):
    settings, path = [*short, own(kind), "checkpoint_seconds=0"], tmp_path / "checkpoint.pt"
    unbroken = train(*settings, checkpoint=path)
    assert named in caplog.text
    assert same_state(train(*settings, checkpoint=path).learner, unbroken.learner)


def test_a_model_keeps_the_plain_attributes_of_its_readout(short, tmp_path):
    job = make_job(*short, own(KeepsPlainAttributes), "readout=by_count")
    work.train(job, Run(tmp_path), "cpu", lambda row, share: None)
    learner = work.build(job, torch.device("cpu"))
    images = learner.bank.pixels[learner.scenario.held_out["test"]].numpy()
    assert np.array_equal(cl_sweeps.load(tmp_path).logits(images), np.load(tmp_path / "logits.npz")["logits"])


def test_strategies_share_one_teacher_for_each_mode(short):
    learner = train(*short, "method=bfp_id").learner
    assert learner.strategy["projection"].teacher is learner.strategy["idempotent_distillation"].teacher
    assert same_state(learner.teacher(), learner.network)
