import copy

import pytest
import torch
from equations import assert_terms, cross_entropy, squared_error, take_step
from helpers import learner_inside, make_learner, planned_step


@pytest.mark.parametrize("method", ["der", "derpp"])
def test_the_loss_is_its_equation(tiny, method):
    learner = learner_inside(2, *tiny, f"method={method}", "lambda=0.7", "precision=fp32")
    step, student = planned_step(learner), copy.deepcopy(learner.network)
    stream, stored = step.batch("stream"), learner.strategy["dark"].logits.rows[step["logits.slot"]]
    expected = {
        "ce": cross_entropy(student(stream.images), stream.labels),
        "replay_logits": 0.7 * squared_error(student(step.batch("logits").images), stored),
    }
    if method == "derpp":
        replay = step.batch("replay")
        expected["replay_ce"] = 0.5 * cross_entropy(student(replay.images), replay.labels)
        assert not torch.equal(step["replay.slot"], step["logits.slot"])
    assert_terms(step, student, expected)


def test_a_slot_keeps_its_images_logits_from_before_the_update(tiny):
    learner = make_learner(*tiny, "method=der", "precision=fp32", "buffer=20")
    learner.make_optimizers()
    step = planned_step(learner, epoch=0)
    logits = copy.deepcopy(learner.network)(step.batch("stream").images)
    take_step(step)
    rows = learner.strategy["dark"].logits.rows
    torch.testing.assert_close(rows[:16], logits)
    assert not rows[16:].any()

    learner.make_plan(0).timeline.advance(learner.steps_per_epoch)
    before, step = rows.clone(), planned_step(learner)
    logits = copy.deepcopy(learner.network)(step.batch("stream").images)
    take_step(step)
    slots = step["stream.slot"].tolist()
    assert 0 < slots.count(20) < len(slots)  # some rows are refused
    for slot in range(21):
        torch.testing.assert_close(
            rows[slot], logits[slots.index(slot)] if slot in slots and slot < 20 else before[slot]
        )


@pytest.mark.parametrize("memory", ["per_class", "herding"])
def test_a_task_end_policy_gets_logits_for_its_new_slots_only(tiny, memory):
    plain = ["benchmark.transform.pad=0", "benchmark.transform.flip=false", "batch_size=32", "precision=fp32"]
    learner = learner_inside(2, *tiny, *plain, "method=der", f"memory={memory}")
    rows, student = learner.strategy["dark"].logits.rows, copy.deepcopy(learner.network)
    before = rows.clone()
    learner.end_task()
    filled = learner.memory.filled
    is_new = learner.scenario.labels[learner.memory.items] >= 2
    assert before[filled[~is_new]].all() and torch.equal(rows[filled[~is_new]], before[filled[~is_new]])
    for ours, untouched in zip(learner.network.buffers(), student.buffers(), strict=True):
        assert ours.ndim == 0 or torch.equal(ours, untouched)
    (step,) = learner.steps_over(learner.memory.items[is_new])
    torch.testing.assert_close(rows[filled[is_new]], student(step.batch().images))
