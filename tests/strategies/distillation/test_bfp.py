import copy

import pytest
import torch
from equations import assert_terms, cross_entropy, mean, squared_error, take_step
from helpers import learner_inside, planned_step, same_state

from cl_sweeps.training.update import Update


def features(network, images):
    found = []
    with network.head.register_forward_pre_hook(lambda head, inputs: found.extend(inputs)):
        network(images)
    return found[0]


def projection_error(projector, new, old):
    return mean(
        (projector.weight @ row + projector.bias - target).square().sum().sqrt() / len(row) ** 0.5
        for row, target in zip(new, old, strict=True)
    )


@pytest.mark.parametrize("task", [1, 2])
def test_the_loss_is_its_equation(tiny, task):
    learner = learner_inside(task, *tiny, "method=bfp", "lambda=0.7", "precision=fp32")
    step, student, strategy = planned_step(learner), copy.deepcopy(learner.network), learner.strategy["projection"]
    assert not strategy.teacher.training
    stream, logits, replay = map(step.batch, ("stream", "logits", "replay"))
    stored = learner.strategy["dark"].logits.rows[step["logits.slot"]]
    targets = stored if task == 1 else strategy.teacher(logits.images)
    expected = {
        "ce": cross_entropy(student(stream.images), stream.labels),
        "replay_logits": 0.1 * squared_error(student(logits.images), targets),
        "replay_ce": 0.5 * cross_entropy(student(replay.images), replay.labels),
    }
    if task == 2:
        parts = stream.images, step.batch("projection").images
        new, old = (torch.cat([features(network, part) for part in parts]) for network in (student, strategy.teacher))
        expected["projection"] = 0.7 * projection_error(strategy.projector, new, old)
    assert_terms(step, student, expected)


def test_bfp_id_projects_one_joint_pass(tiny):
    learner = learner_inside(2, *tiny, "method=bfp_id", "precision=fp32")
    step, student, strategy = planned_step(learner), copy.deepcopy(learner.network), learner.strategy["projection"]
    images = torch.cat([step.batch("stream").images, step.batch("projection").images])
    expected = projection_error(strategy.projector, features(student, images), features(strategy.teacher, images))
    Update(learner).backward(step)
    torch.testing.assert_close(step.losses["projection"], expected)
    assert "replay_logits" not in step.losses
    assert not learner.strategy["idempotent_distillation"].teacher.training


def test_each_task_has_a_new_teacher_and_a_new_projector_with_its_own_sgd(tiny):
    learner = learner_inside(2, *tiny, "method=bfp", "precision=fp32")
    strategy = learner.strategy["projection"]
    weight, trained = strategy.projector.weight, strategy.projector.weight.clone()
    assert not same_state(strategy.teacher, learner.network)
    learner.end_task()
    assert same_state(strategy.teacher, learner.network)
    learner.task = learner.scenario.tasks[2]
    learner.begin_task()
    learner.make_optimizers()
    assert (weight - trained).norm() > trained.norm()

    start, gradients = weight.clone(), []
    weight.register_hook(lambda gradient: gradients.append(gradient.clone()))
    for position in (0, 1):
        take_step(planned_step(learner, position))
    torch.testing.assert_close(weight, start - 0.1 * (1.9 * gradients[0] + gradients[1]))
