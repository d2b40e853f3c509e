"""The product's step and metrics against values computed by the two papers' code.

`authors_values.json` holds what these repositories gave for the inputs of `seeded_inputs.py`:

- github.com/AminHasibul/Continual-Learning-UsingInterClusterDistance at a33877536dc1: `ICFLoss.update_centroids`
  after each of two tasks, then one batch of `train_one_epoch` with λ = 5.
- github.com/YutingLi0606/Idempotent-Continual-Learning at 18abadc8477c: `evaluateid`, then one `Ider.observe` with
  given draws, weighta = weightc = 0.5 and weightb = 0.4. The metrics are from `evaluate`, `evaluate_ece` and
  `utils/metrics.py`, which works out ECE and NLL in float32.

The steps ran in float64, with each ResNet-18 narrowed to width 4. Loss terms are kept unweighted. The values are
independent of the product: never replace them with its output.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import seeded_inputs
import torch
from helpers import make_learner

from cl_sweeps import metrics
from cl_sweeps.training.update import Update

AUTHORS = json.loads(Path(__file__).with_name("authors_values.json").read_text())


@pytest.fixture(scope="module")
def narrow_resnet(tmp_path_factory):
    """Settings for the authors' network at width 4, on the synthetic images, normalised as by the ICF authors."""
    path = tmp_path_factory.mktemp("data") / "seeded.npz"
    images, labels = seeded_inputs.data_set()
    np.savez(path, x_train=images, y_train=labels, x_test=255 - images, y_test=labels)
    return [
        "benchmark=custom",
        f"data.path={path}",
        f"tasks={seeded_inputs.TASKS}",
        "benchmark.transform.mean=[0.4914,0.4822,0.4465]",
        "benchmark.transform.std=[0.2023,0.1994,0.2010]",
        "backbone=resnet18",
        "backbone.width=4",
        "precision=fp32",
        "device=cpu",
    ]


def torchvision_name(name):
    return name.removeprefix("first.").removeprefix("second.").replace("head.", "fc.")


def load_weights(network, which):
    for name, tensor in network.state_dict().items():
        if not name.endswith("num_batches_tracked"):
            tensor.copy_(torch.from_numpy(seeded_inputs.weights(which, torchvision_name(name), tuple(tensor.shape))))


def learner_after(tasks, *settings):
    """A learner at the start of the next task. In place of training, it is given other weights in each task."""
    learner = make_learner(*settings)
    for task in learner.scenario.tasks[:tasks]:
        learner.task = task
        load_weights(learner.network, f"task {task.number}")
        learner.end_task()
    learner.task = learner.scenario.tasks[tasks]
    load_weights(learner.network, "live")
    return learner


def step_on(learner, batches, planned):
    """A step whose batches and plan columns are given, where training would draw them."""
    step = learner.step({"position": torch.tensor(0), **planned})
    for name, (images, labels) in batches.items():
        step.define(name, torch.from_numpy(images), torch.from_numpy(labels), normalised=True)
    return step


def take_step(learner, batches, planned):
    """The weighted loss terms of one training step. Its gradient is left on the parameters."""
    step = step_on(learner.train(), batches, planned)
    Update(learner).backward(step)
    return {name: loss.item() for name, loss in step.losses.items()}


def check_gradient(network, expected):
    """Each layer's gradient is the authors', to within about 1e-4 of its norm."""
    gradients = {torchvision_name(name): parameter.grad.numpy() for name, parameter in network.named_parameters()}
    summary = seeded_inputs.summarise_gradient(gradients)
    assert summary.keys() == expected.keys()
    for layer, values in expected.items():
        norm = values[0]
        assert summary[layer] == pytest.approx(values, abs=1e-4 * norm), layer


def test_icf_centroids_are_the_authors(narrow_resnet):
    learner = learner_after(2, *narrow_resnet, "method=icf")
    first_coordinates = learner.strategy["icf"].centroids[:4, :6]
    np.testing.assert_allclose(first_coordinates, AUTHORS["icf"]["centroids"], atol=1e-5)


def test_icf_step_has_the_authors_losses_and_gradient(narrow_resnet):
    authors = AUTHORS["icf"]
    learner = learner_after(2, *narrow_resnet, "method=icf", "lambda=5")
    losses = take_step(learner, {"stream": seeded_inputs.icf_batch()}, {})

    assert losses == pytest.approx({"ce": authors["terms"]["ce"], "icf": 5 * authors["terms"]["icf"]}, rel=1e-5)
    assert sum(losses.values()) == pytest.approx(authors["total"], rel=1e-4)
    check_gradient(learner.network, authors["gradient"])


def test_ider_predicts_the_authors_logits(narrow_resnet):
    learner = learner_after(1, *narrow_resnet, "method=ider").eval()
    with torch.no_grad():
        logits = learner.readouts()["linear"](step_on(learner, seeded_inputs.ider_batches(), {}))
    np.testing.assert_allclose(logits[:2], AUTHORS["ider"]["logits"], atol=1e-4)


@pytest.mark.parametrize(("second_input", "null_probability"), [("null", 1), ("null", 0.5), ("label", 0.5)])
def test_ider_step_has_the_authors_losses_and_gradient(narrow_resnet, second_input, null_probability):
    authors = AUTHORS["ider"][second_input]
    weights = ["lambda=0.5", "strategies.idempotent_distillation.current_ratio=0.8"]
    coin = f"strategies.idempotence.null_probability={null_probability}"
    learner = learner_after(1, *narrow_resnet, "method=ider", *weights, coin)
    coins = dict.fromkeys(["stream.null", "replay.null"], torch.tensor(second_input == "null"))
    losses = take_step(learner, seeded_inputs.ider_batches(), coins)

    terms = authors["terms"]
    expected = {
        "ce": 0.5 * terms["ce_current_1"],
        "second_pass": 0.5 * terms["ce_current_2"],
        "replay_ce": 0.5 * terms["ce_memory_1"],
        "replay_second_pass": 0.5 * terms["ce_memory_2"],
        "idempotent_distill": 0.4 * terms["mse_current"],
        "replay_idempotent_distill": 0.5 * terms["mse_memory"],
    }
    assert losses == pytest.approx(expected, rel=1e-5)
    assert sum(losses.values()) == pytest.approx(authors["total"], rel=1e-4)
    check_gradient(learner.network, authors["gradient"])


def test_metrics_are_the_ider_authors():
    tasks = [slice(2 * task, 2 * task + 2) for task in range(seeded_inputs.TASKS)]
    scores = [metrics.score(*seeded_inputs.evaluation(task), tasks[: task + 1], tasks) for task in range(len(tasks))]
    summary = metrics.summarise(scores)
    assert {name: summary[name] for name in AUTHORS["metrics"]} == pytest.approx(AUTHORS["metrics"], rel=1e-5)
