"""Turned and mixed images, against plain loops over single images."""

import numpy as np
import pytest
import torch
from commands import LONG_BEST
from helpers import learner_inside, planned_step, train
from torch.nn import functional as F

import cl_sweeps
from cl_sweeps.strategies.shared.mixing import LARGEST_SHARE, NUMBERS, draw_mixes, mix_images
from cl_sweeps.training.evaluation import evaluate
from cl_sweeps.training.update import Update

LONG = LONG_BEST.split()


def test_a_mix_labels_the_share_of_the_pixels_that_it_takes():
    mixes = torch.from_numpy(draw_mixes(2000, 12, 20, 0.5, np.random.default_rng(0))).float()
    taken = mix_images(torch.zeros(2000, 1, 12, 20), torch.ones(2000, 1, 12, 20), mixes)
    torch.testing.assert_close(taken.mean(dim=(1, 2, 3)), mixes[:, -1])
    is_mixed, is_box = mixes[:, -1] > 0, taken.amax(dim=(1, 2, 3)) == 1
    assert is_mixed.float().mean().item() == pytest.approx(0.5, abs=0.04)
    assert is_box.float().mean().item() == pytest.approx(0.25, abs=0.04)
    assert mixes[is_mixed, -1].mean().item() == pytest.approx(LARGEST_SHARE / 2, abs=0.02)


def plain_rows(step):
    """Each row's image as the network gets it, and its target over classes and turns."""
    batch, new = step.batch(), len(step.batch("stream").labels)
    mixes, turns = step["turns.mix"].view(-1, NUMBERS).tolist(), step["turns.turn"].tolist()
    images, targets = [], torch.zeros(len(batch.labels), 10, 4)
    for row, image in enumerate(batch.inputs.clone()):
        *box, weight, share = mixes[row] if row >= new else [0] * NUMBERS
        top, left, bottom, right = map(int, box)
        inside = slice(None), slice(top, bottom), slice(left, right)
        image[inside] = (1 - weight) * image[inside] + weight * batch.inputs[row % new][inside]
        images.append(torch.rot90(image, turns[row], (1, 2)))
        targets[row, batch.labels[row], turns[row]] += 1 - share
        targets[row, batch.labels[row % new], turns[row]] += share
    return torch.stack(images), targets


def plain_logits(network, images):
    features = network.second(network.first(images))
    turned = network.turned_head(features).view(len(images), 10, -1)
    return torch.cat([network.head(features)[:, :, None], turned], dim=2)


@pytest.mark.parametrize("head", ["strategies.cosine.scale=12", "strategies.cosine.scale=null"])
def test_the_losses_are_their_equations(tiny, head):
    learner = learner_inside(3, *tiny, *LONG, "precision=fp32", "strategies.turns.mixed_share=0.8", head)
    step = planned_step(learner)
    images, targets = plain_rows(step)
    assert (targets.amax(dim=(1, 2)) < 1).any()
    assert targets.sum(dim=(0, 1)).all()
    new, old = (plain_logits(network, images) for network in (learner.network, learner.teacher()))
    adjusted = (new + 0.7 * step["log_prior"].view(1, 10, 1)).flatten(1).log_softmax(dim=1)
    past_new, past_old = (logits[:, :4].flatten(1) / 2 for logits in (new, old))
    expected = {
        "ce": -(targets.flatten(1) * adjusted).sum(dim=1).mean(),
        "distill": 1.2 * -(past_old.softmax(dim=1) * past_new.log_softmax(dim=1)).sum(dim=1).mean(),
    }
    Update(learner).backward(step)
    torch.testing.assert_close(step.losses, expected, atol=1e-4, rtol=1e-4)


def test_the_readout_averages_each_turns_own_output(tiny):
    loop = train(*tiny, *LONG, "tasks=2", "precision=fp32")
    learner, evaluation = loop.learner, loop.final["test"]
    with torch.no_grad():
        images = learner.bank.inputs(learner.bank.take(torch.from_numpy(evaluation.indices)), None)
        network = learner.network.eval()
        views = [plain_logits(network, images.rot90(turn, (2, 3)))[:, :, turn] for turn in range(4)]
    np.testing.assert_allclose(evaluation.logits["turns"], 1.15 * sum(views) / 4, atol=1e-4)
    np.testing.assert_allclose(evaluation.logits["linear"], views[0], atol=1e-4)


def test_turns_that_are_never_trained_do_not_vote(tiny):
    logits = train(*tiny, *LONG, "tasks=2", "strategies.turns.turned_share=0").final["test"].logits
    assert np.array_equal(logits["turns"], logits["linear"])


def random_images(path, *shape):
    images = np.random.default_rng(0).integers(256, size=(80, *shape), dtype=np.uint8)
    labels = np.arange(80) % 4
    np.savez(path, x_train=images[:64], y_train=labels[:64], x_test=images[64:], y_test=labels[64:])
    return path


def test_images_that_are_not_square_are_turned_by_half(tiny, tmp_path):
    path = random_images(tmp_path / "wide.npz", 16, 24, 3)
    with np.load(path) as arrays:
        images = arrays["x_test"]
    settings = [*tiny, "benchmark=custom", f"data.path={path}", "tasks=2", "precision=fp32"]
    (result,) = cl_sweeps.run(*settings, *LONG, f"store={tmp_path / 'store'}")
    model = cl_sweeps.load(result)
    network, inputs = model.network.trained, model.normalised(torch.from_numpy(images).permute(0, 3, 1, 2))
    with torch.no_grad():
        upside_down = network.turned_head(network.second(network.first(inputs.flip(2, 3))))
        expected = F.softmax(1.15 * (network(inputs) + upside_down) / 2, dim=1)
    np.testing.assert_allclose(model.probabilities(images), expected, atol=1e-4)


@pytest.mark.parametrize(("epochs", "steps", "is_long"), [(2, 6, True), (3, 6, False), (2, 7, False)])
def test_a_short_first_task_leaves_every_image_as_it_is(tiny, epochs, steps, is_long):
    limits = [f"strategies.turns.min_epochs={epochs}", f"strategies.turns.min_steps={steps}"]
    learner = learner_inside(2, *tiny, "method=best", *limits)
    step = planned_step(learner)
    Update(learner).backward(step)
    assert (("varied",) in step.batches) == is_long
    learner.prepare_readouts()
    logits = evaluate(learner, learner.readouts(), learner.task.held_out("test")).logits
    assert np.array_equal(logits["turns"], logits["linear"]) != is_long


def test_a_continued_run_goes_on_turning_however_short_it_is(tiny, tmp_path):
    limits = ["strategies.turns.min_epochs=2", "strategies.turns.min_steps=0"]
    store = f"store={tmp_path}"
    (first,) = cl_sweeps.run(*tiny, "benchmark=custom", "method=best", "tasks=2", *limits, store)
    quiet = [setting for setting in tiny if setting.startswith(("device", "threads", "wandb", "report"))]
    more = f"data.path={random_images(tmp_path / 'more.npz', 28, 28, 1)}"
    (second,) = cl_sweeps.run(f"start_from={first['folder']}", more, *quiet, "epochs=1", store)
    assert second["readouts"]["turns"]["nll"] != second["readouts"]["linear"]["nll"]
