import copy

import pytest
import torch
from helpers import learner_inside, make_learner, planned_step, same_state, train
from torch.nn import functional as F

from cl_sweeps.training.update import Update


def f(network, images, second_input):
    offset = F.leaky_relu(network.feedback(second_input), 0.01)
    return network.head(network.second(network.first(images) + offset[:, :, None, None]))


@pytest.mark.parametrize(("null_input", "null"), [("uniform", 0.1), ("zero", 0.0)])
def test_the_loss_and_its_gradient_are_the_equations(tiny, null_input, null):
    settings = ["method=ider", "lambda=0.7", "precision=fp32", f"strategies.idempotence.null_input={null_input}"]
    learner = learner_inside(2, *tiny, *settings)
    step, student = planned_step(learner), copy.deepcopy(learner.network)
    teacher = copy.deepcopy(learner.strategy["idempotent_distillation"].teacher)
    assert teacher.training

    def standard(batch):
        first = f(student, batch.images, torch.full((len(batch.labels), 10), null))
        return F.cross_entropy(first, batch.labels) + F.cross_entropy(
            f(student, batch.images, first.softmax(1)), batch.labels
        )

    def distillation(batch):
        first = f(student, batch.images, torch.full((len(batch.labels), 10), null))
        return (first - f(teacher, batch.images, first.softmax(1))).square().mean()

    stream, replay, distill = map(step.batch, ("stream", "replay", "distill"))
    expected = (
        0.5 * standard(stream) + 0.5 * standard(replay) + 0.7 * distillation(stream) + 0.7 * distillation(distill)
    )
    expected.backward()
    Update(learner).backward(step)

    torch.testing.assert_close(sum(step.losses.values()), expected)
    for ours, plain in zip(learner.network.parameters(), student.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, plain.grad, atol=1e-5, rtol=1e-4)
    assert not torch.equal(step["replay.slot"], step["distill.slot"])


def test_er_takes_one_cross_entropy_over_the_joined_batch(tiny):
    learner = learner_inside(2, *tiny, "method=er", "precision=fp32")
    step = planned_step(learner)
    parts = step.batch("stream"), step.batch("replay")
    logits = copy.deepcopy(learner.network)(torch.cat([part.images for part in parts]))
    labels = torch.cat([part.labels for part in parts])
    Update(learner).backward(step)
    assert list(step.losses) == ["ce"]
    torch.testing.assert_close(
        step.losses["ce"], -sum(row.log_softmax(0)[y] for row, y in zip(logits, labels, strict=True)) / 32
    )


def test_replay_starts_at_the_second_step(tiny):
    ran = []
    for position in (0, 1):
        learner = make_learner(*tiny, "method=ider")
        Update(learner).backward(step := planned_step(learner, position, epoch=0))
        ran.append(list(step.losses))
    assert ran == [["ce", "second_pass"], ["ce", "second_pass", "replay_ce", "replay_second_pass"]]


def test_the_add_on_at_weight_zero_is_the_base_method(tiny):
    base = train(*tiny, "method=er").learner.network
    weights = [f"strategies.idempotence.{name}=0" for name in ("weight", "replay_weight")]
    weights += ["lambda=0", "addon.off_at_zero=[]"]  # the strategies stay, with no weight
    assert same_state(train(*tiny, "method=er", "addon=ider", "lambda=0").learner.network, base)
    assert same_state(train(*tiny, "method=er", "addon=ider", *weights).learner.network, base)


def test_the_idempotence_gap_is_the_distance_between_the_passes(tiny):
    loop = train(*tiny, "method=ider", "precision=fp32")
    network = loop.learner.eval().network
    with loop.learner.reading_any_image():
        images = next(loop.learner.steps_over(loop.final["test"].indices)).batch().images
    first = f(network, images, torch.full((len(images), 10), 0.1)).softmax(1)
    gap = (first - f(network, images, first).softmax(1)).abs().sum(1).mean().item() / 2
    assert loop.progress.diagnostics[-1]["idempotence_gap"] == pytest.approx(gap, abs=1e-6)
