"""The benchmark's baselines do the product's work, and its figures are put together correctly. Nothing is timed."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from commands import ROOT, make_job
from helpers import learner_inside, planned_step, train

from benchmarks.baseline import Problem, train_job
from benchmarks.plain import frozen_loop, loop
from benchmarks.plain.frozen_methods import METHODS as FROZEN_METHODS
from benchmarks.plain.memory import Reservoir
from benchmarks.plain.methods import METHODS
from cl_sweeps.training.update import Update


class Draws(list):
    """A memory that hands out the given draws in order."""

    def draw(self):
        return self.pop(0)


def copy_weights(network, to):
    to.load_state_dict(dict(zip(to.state_dict(), network.state_dict().values(), strict=True)))


def gradient(network):
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])


@pytest.mark.parametrize(("name", "backbone"), [*((name, "convnet") for name in METHODS), ("ider", "resnet18")])
def test_a_plain_step_has_the_products_loss_and_gradient(tiny, name, backbone):
    overrides = [*tiny, f"method={name}", f"backbone={backbone}", "precision=fp32"]
    learner = learner_inside(2, *overrides)
    step = planned_step(learner)
    plain = METHODS[name](Problem(make_job(*overrides).plain()))
    copy_weights(learner.network, plain.network)

    def drawn(draw):
        return [step.batch(draw).images, step.batch(draw).labels]

    if name == "icf":
        plain.centroids = list(learner.strategy["icf"].centroids[:2])
    elif name == "er":
        plain.memory = Draws([drawn("replay")])
    elif name == "derpp":
        logits = learner.strategy["dark"].logits[step["logits.slot"]]
        plain.memory = Draws([[*drawn("logits"), logits], [*drawn("replay"), None]])
    else:
        plain.memory = Draws([drawn("replay"), drawn("distill")])
        plain.teacher = copy.deepcopy(plain.network)
        copy_weights(learner.strategy["idempotent_distillation"].teacher, plain.teacher)
    loss = plain.loss(*drawn("stream"))
    loss.backward()
    Update(learner).backward(step)

    assert not plain.memory
    assert loss.item() == pytest.approx(sum(step.losses.values()).item(), rel=1e-5)
    ours, theirs = gradient(learner.network), gradient(plain.network)
    assert (ours - theirs).norm() < 1e-4 * theirs.norm()


@pytest.mark.parametrize("name", METHODS)
def test_a_plain_run_takes_the_products_steps(tiny, name):
    overrides = [*tiny, f"method={name}"]
    outcome = train_job(loop.train, make_job(*overrides).plain())
    assert outcome.steps == train(*overrides).progress.steps
    assert len(outcome.step_seconds) == 5


def test_plain_centroids_are_the_products(tiny):
    overrides = [*tiny, "method=icf", "precision=fp32"]
    learner = train(*overrides).learner
    plain = METHODS["icf"](Problem(make_job(*overrides).plain()))
    copy_weights(learner.network, plain.network)
    plain.end_task(learner.task)
    torch.testing.assert_close(torch.stack(plain.centroids), learner.strategy["icf"].centroids[8:], atol=1e-5, rtol=0)


@pytest.mark.parametrize(("memory", "rare_kept"), [("balanced", range(4, 5)), ("reservoir", range(3))])
def test_only_the_balanced_reservoir_spares_a_rare_class(tiny, memory, rare_kept):
    np.random.seed(0)
    reservoir = Reservoir(Problem(make_job(*tiny, "method=er", f"memory={memory}").plain()))
    labels = torch.tensor([1] * 4 + [0] * 996)
    reservoir.offer(torch.rand(1000, 1, 28, 28), labels)
    assert len(reservoir) == 30
    assert reservoir.columns[1].sum().item() in rare_kept
    assert reservoir.draw()[0].shape == (16, 1, 28, 28)


def test_the_plain_loops_import_neither_lightning_nor_the_training_core():
    code = "import sys, benchmarks.plain.loop; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True).stdout.split()
    assert "torch" in modules
    core = ("lightning", "cl_sweeps.training", "cl_sweeps.strategies", "cl_sweeps.memory", "cl_sweeps.backbones")
    assert not [name for name in modules if name.startswith(core)]


@pytest.mark.parametrize("name", FROZEN_METHODS)
def test_a_plain_loop_on_an_encoder_has_the_products_accuracy(on_features, name):
    settings = [item for item in on_features if item.startswith(("data.", "encoder", "device", "threads"))]
    overrides = [*settings, f"method={name}", "precision=fp32"]
    if name == "ranpac":
        overrides.append("strategies.ranpac.size=300")
    scores = train(*overrides).progress.scores["test"][-1][name]
    outcome = train_job(frozen_loop.train, make_job(*overrides).plain())
    assert outcome.encoded == 200 + 10 * (1 + 2 + 3 + 4 + 5)
    exact = name in ("ncm", "fecam")  # the others depend on a shuffle, and on 50 test images that shows
    assert outcome.final_accuracy == pytest.approx(np.mean(scores["accuracies"]), abs=1e-6 if exact else 10)


@pytest.mark.parametrize("name", ["er", "derpp"])
def test_a_plain_loop_on_domains_has_the_products_images_and_steps(tiny, name):
    overrides = [*tiny, f"method={name}", "benchmark=permuted_mnist", "tasks=3", "precision=fp32"]
    product, job = train(*overrides), make_job(*overrides).plain()
    indices = product.learner.task.train[:8]
    plain = Problem(job).pictures(indices, augment=True)
    (step,) = product.learner.steps_over(indices)
    torch.testing.assert_close(torch.stack([plain[i][0] for i in range(8)]), step.batch().inputs)
    network = Problem(job).network()
    copy_weights(product.learner.network, network)
    torch.testing.assert_close(network(step.batch().inputs), step.forward().logits)
    assert train_job(loop.train, job).steps == product.progress.steps
