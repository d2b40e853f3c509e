"""A method, a memory policy, a backbone and a retrieval rule from outside the package."""

import copy
from functools import cache

import commands
import numpy as np
import pytest
import torch
from commands import ROOT, make_job
from helpers import check_resume, learner_inside, make_learner, own, planned_step, train, weights
from torch import nn
from torch.nn import functional as F

import cl_sweeps
from cl_sweeps import Memory, Retrieval, SettingError
from cl_sweeps.config.composer import Composer
from cl_sweeps.errors import TrainingError
from cl_sweeps.store.layout import Run
from cl_sweeps.sweep import work
from cl_sweeps.training.learner import evaluation_batch_size


@cache
def with_examples():
    return Composer(ROOT / "examples")


@pytest.fixture
def short(tiny, monkeypatch):
    monkeypatch.setattr(commands, "composer", with_examples)
    return [*(setting for setting in tiny if "backbone" not in setting), "method=er", "tasks=2", "precision=fp32"]


@pytest.mark.parametrize(
    "recipe",
    [
        "method=anchored_er",
        "method=derpp memory=prototypes.Prototypes +memory_options.farthest=true",
        "backbone=lenet",
        "method=ider backbone=lenet",
        "addon=mir",
        "method=derpp addon=mir",
    ],
)
def test_each_example_resumes_exactly_and_its_model_loads(short, recipe, tmp_path):
    check_resume([*short, *recipe.split()], tmp_path)
    job, folder = make_job(*short, *recipe.split()), tmp_path / "run"
    folder.mkdir()
    work.check(job)
    work.train(job, Run(folder), "cpu", lambda row, share: None)
    learner = work.build(job, torch.device("cpu"))
    images = learner.bank.pixels[learner.scenario.held_out["test"]].numpy()
    assert np.array_equal(cl_sweeps.load(folder).logits(images), np.load(folder / "logits.npz")["logits"])


# Memory policies


def test_a_policy_gets_its_options(short):
    near, far = (
        train(*short, "memory=prototypes.Prototypes", *option).learner.memory
        for option in ([], ["+memory_options.farthest=true"])
    )
    assert len(near) == len(far) == 30 and set(near.items) != set(far.items)
    with pytest.raises(SettingError, match=r"memory_options\.farthst"):
        make_learner(*short, "memory=prototypes.Prototypes", "+memory_options.farthst=true")


class RingFromTheBack(Memory):
    def __init__(self):
        self.position = 0

    def admit(self, indices, rng):
        slots = self.slots - 1 - (self.position + np.arange(len(indices))) % self.slots
        self.position += len(indices)
        return slots


def test_a_streaming_policy_may_fill_slots_in_any_order_and_keep_state(short, tmp_path):
    check_resume([*short, "method=der", f"memory={__name__}.RingFromTheBack"], tmp_path)


class Idle(Memory):
    pass


class Hoards(Memory):
    def end_task(self, task, rng, features):
        self.keep(task.train)


class Cheats(Memory):
    def end_task(self, task, rng, features):
        self.keep(self.scenario.held_out["test"][:5])


class Returns(Memory):
    def end_task(self, task, rng, features):
        return task.train[:5]


class Repacks(Memory):
    def end_task(self, task, rng, features):
        self.indices[:] = np.concatenate([task.train[:15], self.indices[:15]])


class AdmitsByMask(Memory):
    def admit(self, indices, rng):
        return rng.random(len(indices)) < 0.5


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Idle, "would store nothing"),
        (Hoards, "stores 100 images, and buffer=30"),
        (Cheats, "neither the task nor the memory"),
        (Returns, r"self\.keep"),
        (Repacks, "another slot"),
        (AdmitsByMask, "one slot for each image"),
    ],
)
def test_a_policy_that_breaks_a_rule_is_named(short, kind, message):
    with pytest.raises((SettingError, TrainingError), match=message):
        train(*short, f"memory={__name__}.{kind.__name__}")


# Backbones


def backbone(name):
    return [f"backbone._target_={__name__}.{name}"]


def sequential(width):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, 8))


def residual(width):
    from torchvision.models.resnet import BasicBlock

    blocks = [BasicBlock(width, width) for _ in range(2)]
    return nn.Sequential(nn.Conv2d(1, width, 4, 4), *blocks, nn.AdaptiveAvgPool2d(1))


def enlarging(width):
    return nn.Sequential(nn.Upsample(224), nn.Conv2d(1, width, 16, 16), nn.Flatten())


def unpooled(width):
    return nn.Conv2d(1, width, 3)


def for_colour(width):
    return nn.Conv2d(3, width, 28)


class Branching(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layers = sequential(width)

    def forward(self, images):
        return self.layers(images if images.sum() > 0 else -images)


class ReadsItsMode(Branching):
    def forward(self, images):
        return F.dropout(self.layers(images), 0.5, self.training)


@pytest.mark.parametrize("name", ["sequential", "residual"])
def test_a_module_is_cut_only_for_ider_and_computes_the_same(short, name):
    whole, cut = (make_learner(*short, *backbone(name), f"method={method}").network.eval() for method in ("er", "ider"))
    assert not list(whole.second.parameters()) and list(cut.first.parameters()) and list(cut.second.parameters())
    images = torch.randn(3, 1, 28, 28)
    torch.testing.assert_close(cut.second(cut.first(images)), whole.second(whole.first(images)))
    assert learner_inside(2, *short, *backbone(name), "method=ider").network.feedback is not None


@pytest.mark.parametrize(("name", "reason"), [("Branching", "control flow"), ("ReadsItsMode", r"self\.training")])
def test_a_module_that_cannot_be_cut_is_refused_for_ider_alone(short, name, reason):
    assert torch.isfinite(weights(*short, *backbone(name))).all()
    with pytest.raises(SettingError, match=f"cannot be cut in two.*{reason}"):
        make_learner(*short, *backbone(name), "method=ider")


@pytest.mark.parametrize("method", ["ewc", "si", "agem", "gdumb", "best", "xder", "bfp"])
def test_methods_that_handle_the_weights_take_any_module(short, method):
    assert torch.isfinite(weights(*short, "backbone=lenet", f"method={method}")).all()


@pytest.mark.parametrize(("name", "message"), [("unpooled", r"\(images, features\)"), ("for_colour", "cannot take")])
def test_a_module_that_gives_no_features_is_named(short, name, message):
    with pytest.raises(SettingError, match=message):
        make_learner(*short, *backbone(name))


def test_evaluation_batches_fit_the_networks_input(short):
    def size(*settings):
        return evaluation_batch_size(make_learner(*short, *settings).network, (28, 28, 1), torch.device("cuda"))

    assert (size(), size(*backbone("enlarging"))) == (2**20 // 28**2, 2**20 // 224**2)
    pytest.importorskip("timm")
    assert size("backbone=timm", "backbone.name=test_resnet") == 2**20 // 160**2


# Retrieval


def test_mir_replays_the_candidates_that_a_plain_virtual_step_hurts_most(short):
    learner = learner_inside(2, *short, "addon=mir", "replay_size=5", "lr=0.5")
    step = planned_step(learner)
    stream, candidates = step.batch("stream"), step.batch("candidates")
    virtual = copy.deepcopy(learner.network).eval()
    before = F.cross_entropy(virtual(candidates.images), candidates.labels, reduction="none")
    F.cross_entropy(virtual(stream.images), stream.labels).backward()
    torch.optim.SGD(virtual.parameters(), lr=0.5).step()
    hurt = (F.cross_entropy(virtual(candidates.images), candidates.labels, reduction="none") - before).topk(5).indices
    state = copy.deepcopy(learner.state_dict())
    learner.strategy["mir"].before_step(step)
    assert torch.equal(step["replay.slot"], step["candidates.slot"][hurt])
    assert torch.equal(step.batch().inputs[16:], candidates.inputs[hurt])
    torch.testing.assert_close(learner.state_dict(), state, rtol=0, atol=0)


class ScoresTheBatch(Retrieval):
    def score(self, step):
        return step.forward("candidates").logits.mean()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("method=finetune addon=mir", "needs a memory"),
        ("method=icarl addon=mir", "no draw"),
        ("addon=mir strategies.mir.candidates=4", "candidates=4 is less"),
        ("addon=mir +strategies.mir.draws=[replai]", "no draw to replace"),
        (own(ScoresTheBatch), "score of strategies.own must return"),
    ],
)
def test_a_retrieval_rule_that_cannot_act_is_refused(short, settings, message):
    with pytest.raises((SettingError, TrainingError), match=message):
        train(*short, *settings.split())
