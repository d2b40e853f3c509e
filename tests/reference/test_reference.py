"""The product's own step and metrics against values computed by the two papers' code."""

import json

import numpy as np
import pytest
import torch
from commands import reference
from helpers import make_learner

from cl_sweeps import metrics
from cl_sweeps.strategies.shared.class_means import class_means
from cl_sweeps.training.step import Step
from cl_sweeps.training.update import Update


@pytest.fixture(scope="module")
def narrow_resnet(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "blank.npz"
    images, labels = np.zeros((10, 32, 32, 3), np.uint8), np.arange(10)
    np.savez(path, x_train=images, y_train=labels, x_test=images, y_test=labels)
    return ["benchmark=cifar10", f"data.path={path}", "backbone.width=4", "precision=fp32", "device=cpu"]


def torchvision_name(name):
    return name.removeprefix("first.").removeprefix("second.").replace("head.", "fc.")


def load_state(network, values, prefix):
    for name, tensor in network.state_dict().items():
        if not name.endswith("num_batches_tracked"):
            tensor.copy_(torch.from_numpy(values[f"{prefix}/{torchvision_name(name)}"]))


def step_on(learner, values, batches, **planned):
    step = Step(learner, {"position": torch.tensor(0), **planned})
    for name, key in batches.items():
        step.define(name, torch.from_numpy(values[f"{key}/x"]).float(), torch.from_numpy(values[f"{key}/y"]))
    return step


def gradient_error(network, values, prefix):
    ours = np.concatenate([parameter.grad.numpy().ravel() for parameter in network.parameters()])
    theirs = np.concatenate(
        [values[f"{prefix}/{torchvision_name(name)}"].ravel() for name, _ in network.named_parameters()]
    )
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def test_icf_step(narrow_resnet):
    values = np.load(reference("reference/icf_step.npz"))
    learner = make_learner(*narrow_resnet, "method=icf", "lambda=5")
    load_state(learner.network, values, "net")
    with torch.no_grad(), learner.network.in_mode(training=False):
        old = step_on(learner, values, {"stream": "old"}).forward()
    centroids = learner.strategy["icf"].centroids.copy_(class_means(old.features, old.labels, 10))
    np.testing.assert_allclose(centroids[:4], values["centroids"], atol=1e-5)

    learner.task = learner.scenario.tasks[2]
    step = step_on(learner, values, {"stream": "batch"})
    Update(learner).backward(step)

    losses = {name: loss.item() for name, loss in step.losses.items()}
    assert losses == pytest.approx({"ce": float(values["ce"]), "icf": 5 * values["icf"]}, rel=1e-4)
    assert sum(losses.values()) == pytest.approx(float(values["total"]), rel=1e-4)
    assert gradient_error(learner.network, values, "grad") < 1e-4


@pytest.mark.parametrize(("case", "null_probability"), [("null", 1), ("null", 0.5), ("label", 0.5)])
def test_ider_step(narrow_resnet, case, null_probability):
    values = np.load(reference("reference/ider_step.npz"))
    weights = ["lambda=0.5", "strategies.idempotent_distillation.current_ratio=0.8"]
    coin = f"strategies.idempotence.null_probability={null_probability}"
    learner = make_learner(*narrow_resnet, "method=ider", *weights, coin)
    load_state(learner.network, values, "student")
    load_state(learner.strategy["idempotent_distillation"].teacher, values, "teacher")
    learner.task = learner.scenario.tasks[1]
    with torch.no_grad():
        learner.eval()
        prediction = learner.readouts()["linear"](step_on(learner, values, {"stream": "current"}))
    np.testing.assert_allclose(prediction, values["eval_logits"], atol=1e-4)

    learner.train()
    coins = dict.fromkeys(["stream.null", "replay.null"], torch.tensor(case == "null"))
    step = step_on(learner, values, {"stream": "current", "replay": "memory_ce", "distill": "memory_distill"}, **coins)
    Update(learner).backward(step)

    expected = {
        "ce": 0.5 * values[f"{case}/ce_current_1"],
        "second_pass": 0.5 * values[f"{case}/ce_current_2"],
        "replay_ce": 0.5 * values[f"{case}/ce_memory_1"],
        "replay_second_pass": 0.5 * values[f"{case}/ce_memory_2"],
        "idempotent_distill": 0.4 * values[f"{case}/mse_current"],
        "replay_idempotent_distill": 0.5 * values[f"{case}/mse_memory"],
    }
    losses = {name: loss.item() for name, loss in step.losses.items()}
    assert losses == pytest.approx(expected, rel=1e-4)
    assert sum(losses.values()) == pytest.approx(float(values[f"{case}/total"]), rel=1e-4)
    assert gradient_error(learner.network, values, f"{case}/grad") < 1e-4


def test_metrics_match_the_ider_authors_logs():
    runs = [json.loads(line) for line in reference("reference/ider_logged_runs.jsonl").read_text().splitlines()]
    assert len(runs) == 18
    for run in runs:
        for name in ("final_accuracy", "forgetting", "backward_transfer"):
            assert getattr(metrics, name)(run["accuracy_matrix"]) == pytest.approx(run[name], abs=1e-6)
