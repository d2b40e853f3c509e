"""Wherever a user's code keeps its state, it is trained, resumed and loaded, or it is named."""

import copy

import numpy as np
import pytest
import torch
from commands import make_job
from helpers import check_resume, own, same_state, train, weights
from torch import nn
from torch.nn import functional as F

import cl_sweeps
from cl_sweeps import SettingError, Strategy, Term
from cl_sweeps.errors import TrainingError
from cl_sweeps.store.layout import Run
from cl_sweeps.sweep import work


@pytest.fixture
def short(tiny):
    return [*tiny, "method=er", "tasks=2", "precision=fp32"]


def shrink(step):
    return step.forward().logits.square().mean()


# Resuming


class CopiesTheNetworkInTerms(Strategy):
    def terms(self, learner):
        old = copy.deepcopy(learner.network).requires_grad_(False).eval()
        return {"old": Term(lambda step: F.mse_loss(step.forward().logits, old(step.batch().images)))}


class CountsItsTasksInTerms(Strategy):
    tasks = 0

    def terms(self, learner):
        self.tasks += 1
        return {"shrink": Term(shrink, self.tasks / 10)}


class WaitsForAMemory(Strategy):
    def terms(self, learner):
        return {"shrink": Term(shrink)} if len(learner.memory.items) else {}


class GoesBackToItsFirstValue(Strategy):
    def __init__(self):
        super().__init__()
        self.scale = 1.0

    def begin_task(self, learner):
        self.scale = 0.1

    def on_train_epoch_end(self, trainer, learner):
        self.scale = 1.0

    def terms(self, learner):
        return {"shrink": Term(lambda step: self.scale * shrink(step))}


class HasAHead(Strategy):
    def build(self, learner):
        self.head = nn.Linear(learner.network.features, 10)

    def terms(self, learner):
        return {"head": Term(lambda step: F.cross_entropy(self.scores(step.forward().features), step.forward().labels))}

    def scores(self, features):
        return self.head(features)


class ResetsItsHeadWithItsOptimiser(HasAHead):
    def optimizers(self, learner):
        self.head.reset_parameters()
        return [torch.optim.Adam(self.head.parameters())]


class SlowsBatchNorm(Strategy):
    def begin_task(self, learner):
        for layer in learner.network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum /= 2


@pytest.mark.parametrize(
    "kind",
    [
        CopiesTheNetworkInTerms,
        CountsItsTasksInTerms,
        WaitsForAMemory,
        GoesBackToItsFirstValue,
        ResetsItsHeadWithItsOptimiser,
        SlowsBatchNorm,
    ],
)
def test_what_a_task_starts_with_resumes_exactly(short, kind, tmp_path):
    check_resume([*short, own(kind)], tmp_path)


class CountsInALocalVariable(Strategy):
    def terms(self, learner):
        steps = 0

        def loss(step):
            nonlocal steps
            steps += 1
            return shrink(step) * steps / 100

        return {"ramp": Term(loss)}


class SwapsAnActivation(Strategy):
    def extend_network(self, learner):
        learner.network.head = nn.Sequential(nn.Identity(), learner.network.head)

    def begin_task(self, learner):
        if learner.task.number == 2:
            learner.network.head[0] = nn.Tanh()


@pytest.mark.parametrize(("kind", "named"), [(CountsInALocalVariable, "'ramp'"), (SwapsAnActivation, "network.head.0")])
def test_a_change_that_cannot_be_saved_resumes_from_before_it(short, kind, named, tmp_path, caplog):
    settings, path = [*short, own(kind), "checkpoint_seconds=0"], tmp_path / "checkpoint.pt"
    unbroken = train(*settings, checkpoint=path)
    assert named in caplog.text
    resumed = train(*settings, checkpoint=path)
    assert resumed.progress.resumes == 1
    assert same_state(resumed.learner, unbroken.learner)


# Loading


class FadesIn(nn.Module):
    """Spectral normalisation leaves a tensor with a gradient in a plain attribute, which needs no saving."""

    def __init__(self):
        super().__init__()
        self.passes = 0
        self.linear = nn.utils.spectral_norm(nn.Linear(28 * 28, 8))

    def forward(self, images):
        self.passes += self.training
        return self.linear(images.flatten(1)) * self.passes / 20


def assert_loads_as_it_scored(settings, folder):
    job = make_job(*settings)
    work.train(job, Run(folder), "cpu", lambda row, share: None)
    learner = work.build(job, torch.device("cpu"))
    images = learner.bank.pixels[learner.scenario.held_out["test"]].numpy()
    assert np.array_equal(cl_sweeps.load(folder).logits(images), np.load(folder / "logits.npz")["logits"])


class UsesAFadingBackbone(Strategy):
    def extend_network(self, learner):
        learner.network.first, learner.network.second = FadesIn(), nn.Linear(8, learner.network.features)


def test_a_layers_plain_attributes_are_resumed_and_loaded(short, tmp_path):
    check_resume([*short, own(UsesAFadingBackbone)], tmp_path)
    assert_loads_as_it_scored([*short, own(UsesAFadingBackbone)], tmp_path)


class ReadsTheAnswers(Strategy):
    def readouts(self):
        return {"peek": lambda step: step.forward().logits + 100 * F.one_hot(step.batch().labels, 10)}


def test_a_readout_is_not_given_the_held_out_labels(short, tmp_path):
    assert_loads_as_it_scored([*short, own(ReadsTheAnswers), "readout=peek"], tmp_path)


# Training


class KeepsHeadsInAList(HasAHead):
    def build(self, learner):
        self.heads = [nn.Linear(learner.network.features, 10)]

    def scores(self, features):
        return self.heads[0](features)


class MakesItsHeadAtTheFirstStep(HasAHead):
    def build(self, learner):
        self.head = None

    def scores(self, features):
        if self.head is None:
            self.head = nn.Linear(features.shape[1], 10)
        return self.head(features)


class HasABareTensor(HasAHead):
    def build(self, learner):
        self.matrix = torch.zeros(learner.network.features, 10, requires_grad=True)

    def scores(self, features):
        return features @ self.matrix


class HasALazyHead(HasAHead):
    def build(self, learner):
        self.head = nn.LazyLinear(10)


class FlattensTheWeights(Strategy):
    def terms(self, learner):
        return {"decay": Term(lambda step: nn.utils.parameters_to_vector(step.network.parameters()).square().mean())}


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (KeepsHeadsInAList, r"own\.heads\[0\]\.weight gets a gradient, but no optimiser"),
        (MakesItsHeadAtTheFirstStep, r"own\.head\.weight gets a gradient, but no optimiser"),
        (HasABareTensor, r"own\.matrix gets a gradient, but no optimiser"),
        (HasALazyHead, r"own\.head\.weight belongs to a lazy layer"),
        (FlattensTheWeights, "channels_last = False"),
    ],
)
def test_weights_that_cannot_be_trained_are_named(short, kind, message):
    with pytest.raises((SettingError, TrainingError), match=message):
        train(*short, own(kind))


class StepsItsHeadsItself(KeepsHeadsInAList):
    def build(self, learner):
        super().build(learner)
        self.sgd = torch.optim.SGD(self.heads[0].parameters(), lr=0.1)

    def before_step(self, step):
        self.sgd.zero_grad()

    def after_step(self, step):
        self.sgd.step()


class KeepsUnfrozenTeachers(Strategy):
    def begin_task(self, learner):
        self.olds = [copy.deepcopy(learner.network)]

    def terms(self, learner):
        return {"old": Term(lambda step: F.mse_loss(step.forward().logits, self.olds[0](step.batch().images)))}


class FlattensContiguousWeights(FlattensTheWeights):
    def extend_network(self, learner):
        learner.network.channels_last = False


@pytest.mark.parametrize("kind", [StepsItsHeadsItself, KeepsUnfrozenTeachers, FlattensContiguousWeights])
def test_sound_ways_to_hold_weights_are_not_refused(short, kind):
    assert not torch.equal(weights(*short, own(kind)), weights(*short))


class Distils(Strategy):
    def end_task(self, learner):
        self.old = learner.network.frozen_copy(batch_statistics=False)

    def terms(self, learner):
        return {} if getattr(self, "old", None) is None else {"old": Term(self.loss)}

    def loss(self, step):
        return F.mse_loss(step.forward().logits, step.forward(network=self.old).logits)


class DeclaresItsTeacherInTheClass(Distils):
    old = None


def test_a_default_in_the_class_does_not_hide_a_submodule(short):
    assert torch.equal(weights(*short, own(DeclaresItsTeacherInTheClass)), weights(*short, own(Distils)))
