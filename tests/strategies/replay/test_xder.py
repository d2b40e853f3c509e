import copy

import pytest
import torch
from equations import assert_terms, cross_entropy, mean, squared_error, supcon, take_step
from helpers import learner_inside, planned_step

from cl_sweeps.strategies.replay.xder import LogitRewriting
from cl_sweeps.strategies.shared.slot_table import new_slots, training_logits
from cl_sweeps.strategies.shared.strong_augment import strong_views

BLOCKS = [range(0, 2), range(2, 5), range(5, 7), range(7, 10)]
XDER = ["method=xder", "precision=fp32", "tasks=[2,3,2,3]", "strategies.future.draw_size=6"]


def once_each(step, student):
    """Each slot of the two draws, with the row number, logits and label of its first appearance."""
    rows = [
        row
        for name in ("logits", "replay")
        for row in zip(
            step[f"{name}.slot"].tolist(), student(step.batch(name).images), step.batch(name).labels, strict=True
        )
    ]
    found = {}
    for number, (slot, logits, label) in enumerate(rows):
        found.setdefault(slot, (number, logits, label))
    assert len(found) < len(rows)
    return found


def cap(block, true):
    return block * 0.85 * true / block.max() if block.max() > true else block


@pytest.mark.parametrize("task", [1, 2, 4])
def test_the_loss_is_its_equation(tiny, task):
    learner = learner_inside(task, *tiny, *XDER, "strategies.margins.weight=0.4", "strategies.margins.margin=0.2")
    step, student = planned_step(learner), copy.deepcopy(learner.network)
    stream, current = step.batch("stream"), BLOCKS[task - 1]
    logits = student(stream.images)
    rows = list(zip(logits, stream.labels, strict=True))

    def margin(excesses):
        return 0.4 * mean(excess + 0.2 for excess in excesses if excess + 0.2 > 0)

    expected = {"ce": cross_entropy(logits, stream.labels, current)}
    if task > 1:
        stored, replay = learner.strategy["dark"].logits.rows[step["logits.slot"]], step.batch("replay")
        expected["replay_logits"] = 0.3 * squared_error(student(step.batch("logits").images), stored)
        expected["replay_ce"] = cross_entropy(student(replay.images), replay.labels, range(current.start))
        softmaxes = [row[: current.stop].softmax(0) for row in logits]
        expected["past_margin"] = margin(p[: current.start].max().detach() - p[current].max() for p in softmaxes)
        rows += [row[1:] for row in once_each(step, student).values()]
    if task < 4:
        own = {label: block for block in BLOCKS for label in block}
        expected["future_margin"] = margin(row[current.stop :].max() - row[own[int(y)]].max() for row, y in rows)
        images = torch.cat([step.raw("contrast"), step.raw("stream")] * 2)
        labels = learner.labels[torch.cat([step["contrast.index"], step["stream.index"]] * 2)].tolist()
        views = student(strong_views(step, "contrast.strong", images))
        assert len(views) == 2 * (16 + 6 * (task > 1))
        expected["future_contrast"] = 0.05 * mean(supcon(views[:, block], labels, 5) for block in BLOCKS[task:])
    assert_terms(step, student, expected)


def test_a_step_rewrites_logits_and_its_views_leave_running_statistics_alone(tiny):
    learner = learner_inside(2, *tiny, *XDER)
    step, student, strategy = planned_step(learner), copy.deepcopy(learner.network), learner.strategy["dark"]
    expected, replays = strategy.logits.rows.clone(), strategy.replays.rows.clone()
    student(step.batch("stream").images)
    outcomes = set()
    for slot, (number, logits, label) in once_each(step, student).items():
        replays[slot] += 1
        outcomes.add(rewritten := bool(step["rewrite"][number] < 1 / replays[slot]))
        if rewritten:
            expected[slot, 2:] = cap(logits[2:], expected[slot, label].clone())
    take_step(step)
    assert outcomes == {True, False}
    torch.testing.assert_close((strategy.logits.rows, strategy.replays.rows), (expected, replays))
    torch.testing.assert_close(learner.network.first[1].running_var, student.first[1].running_var)


@pytest.mark.parametrize(("attenuation", "expected"), [(0.85, [-0.85, 170.0]), (0, [0.0, 0.0])])
def test_a_negative_true_logit_enlarges_a_capped_block_unless_attenuation_is_0(attenuation, expected):
    stored, fresh = torch.tensor([[-1.0, -3.0, 0.5, 0.5]]), torch.tensor([[9.0, 9.0, 0.01, -2.0]])
    revised = LogitRewriting(0.3, attenuation).implant(stored, fresh, torch.tensor([0]), slice(2, None))
    assert revised[0].tolist() == pytest.approx([-1.0, -3.0, *expected])


def test_a_task_end_caps_new_logits_and_rewrites_old_ones(tiny):
    learner = learner_inside(2, *tiny, *XDER)
    strategy, memory = learner.strategy["dark"], learner.memory
    expected = strategy.logits.rows.clone()
    learner.end_task()
    labels = learner.scenario.labels[memory.indices]
    capped = set()
    for slot, logits in zip(*training_logits(learner, new_slots(learner)), strict=True):
        expected[slot] = torch.cat([cap(logits[:2], logits[labels[slot]]), logits[2:]])
        capped.add(not torch.equal(expected[slot], logits))
    for slot, logits in zip(*training_logits(learner, memory.filled), strict=True):
        if labels[slot] < 2:
            expected[slot, 2:] = cap(logits[2:], expected[slot, labels[slot]].clone())
    assert True in capped and not strategy.replays.rows.any()
    torch.testing.assert_close(strategy.logits.rows, expected)
