"""`eval_steps`, `eval_images`, `updates_per_batch`, and the accuracies behind forward transfer."""

import numpy as np
import pytest
import torch
from commands import make_job
from helpers import make_learner, own, same_state, train

from cl_sweeps import Strategy
from cl_sweeps.errors import TrainingError
from cl_sweeps.training import transfer
from cl_sweeps.training.curves import subset


@pytest.fixture
def short(tiny):
    """Two tasks of two epochs of seven steps."""
    return [*tiny, "method=er", "tasks=2", "precision=fp32"]


def plain_accuracy(learner, images):
    with torch.no_grad(), learner.network.in_mode(training=False):
        logits = learner.network(learner.bank.inputs(learner.bank.take(torch.from_numpy(images)), None))
    return 100 * np.mean(logits.argmax(dim=1).numpy() == learner.scenario.labels[images])


class ScoresEachStep(Strategy):
    def build(self, learner):
        self.found = []

    def on_train_batch_end(self, trainer, learner, *_):
        sets = [subset(test_set, "test", learner.settings) for test_set in learner.task.test_sets]
        self.found.append([plain_accuracy(learner, images) for images in sets])


@pytest.mark.parametrize("every", [1, 4, 7, 100])
def test_the_curve_is_that_of_a_plain_loop(short, every):
    settings = [*short, f"eval_steps={every}", "eval_images=12"]
    expected = train(*settings, own(ScoresEachStep)).learner.strategy["own"].found
    progress = train(*settings).progress
    curve = progress.curves["test"]
    assert [point["step"] for point in curve] == sorted({*range(every, 29, every), 14, 28})
    for point in curve:
        assert point["accuracies"] == pytest.approx(expected[point["step"] - 1])
        assert point["task"] == (1 if point["step"] <= 14 else 2) and point["sizes"] == [12] * point["task"]
        assert (point["regular"], point["end"]) == (point["step"] % every == 0, point["step"] % 14 == 0)
    rows = [(row["step"], row["test/step_accuracy"]) for row in progress.history if "test/step_accuracy" in row]
    assert rows == [(point["step"], np.mean(point["accuracies"])) for point in curve]


def test_without_a_subset_a_tasks_last_point_is_its_row_of_the_matrix(short):
    progress = train(*short, "eval_steps=5", "validation=0.2").progress
    for split in ("test", "validation"):
        ends = [point["accuracies"] for point in progress.curves[split] if point["end"]]
        assert ends == [scores["linear"]["accuracies"] for scores in progress.scores[split]]


def test_the_subset_does_not_depend_on_the_seed(short):
    test_set = make_learner(*short).task.test_sets[0]
    first, second = (
        subset(test_set, "test", make_job(*short, "eval_steps=1", "eval_images=6", f"seed={seed}").settings)
        for seed in (1, 2)
    )
    assert len(set(first)) == 6 and set(first) <= set(test_set.images["test"]) and np.array_equal(first, second)


class NotesTheMemory(Strategy):
    def build(self, learner):
        self.streamed, self.prepared = [], []

    def after_step(self, step):
        self.streamed.append(step["stream.index"].tolist())

    def prepare_readouts(self, learner):
        self.prepared.append(sorted(learner.memory.items.tolist()))

    def readouts(self):
        return {"noted": lambda step: step.forward().logits}


def test_a_readout_sees_the_memory_as_of_its_step(short):
    settings = [*short, own(NotesTheMemory), "epochs=1", "buffer=200", "eval_steps=1"]
    strategy = train(*settings, "readout=noted").learner.strategy["own"]
    assert strategy.prepared == [sorted(np.concatenate(strategy.streamed[:steps])) for steps in range(1, 15)]
    assert len(train(*settings, "readout=linear").learner.strategy["own"].prepared) == 2


class ReadsTheWholeTask(Strategy):
    def prepare_readouts(self, learner):
        learner.features(learner.task.train)


def test_a_readout_cannot_read_ahead_in_the_stream(short):
    with pytest.raises(TrainingError, match=r"learner\.at_hand"):
        train(*short, own(ReadsTheWholeTask), "eval_steps=1")


class LogsEachStep(Strategy):
    def after_step(self, step):
        self.log("position", step["position"])


def test_evaluation_leaves_the_other_rows_as_they_are(short):
    watched, plain = (train(*short, own(LogsEachStep), f"eval_steps={every}").progress.history for every in (3, 0))
    assert [row for row in watched if "loss/total" in row] == [row for row in plain if "loss/total" in row]


def test_each_update_of_a_batch_has_its_own_draws_and_the_batch_is_offered_after_the_last(short):
    plans = []
    for updates in (1, 3):
        learner = make_learner(*short, f"updates_per_batch={updates}", "optimizer.schedule=cosine", "epochs=1")
        learner.begin_task()
        plans.append(learner.make_plan(0))
    once, thrice = (plan.columns for plan in plans)
    assert plans[1].steps == learner.steps_per_epoch == 21
    assert np.array_equal(thrice["stream.index"], once["stream.index"].repeat(3, axis=0))
    assert np.array_equal(thrice["stream.slot"][2::3], once["stream.slot"])
    assert (np.delete(thrice["stream.slot"], np.s_[2::3], axis=0) == learner.memory.slots).all()
    assert plans[1].sizes["replay.index"][:4].tolist() == [0, 0, 0, 16]
    for name in ("stream.view", "replay.index"):
        assert not np.array_equal(thrice[name][9], thrice[name][10])
    assert thrice["lr"][::3] == pytest.approx(once["lr"]) and (np.diff(thrice["lr"]) < 0).all()


def test_more_updates_leave_the_memory_as_it_would_be(short):
    once, thrice = (train(*short, f"updates_per_batch={updates}") for updates in (1, 3))
    assert thrice.progress.steps == 3 * once.progress.steps
    assert thrice.learner.memory.offered == once.learner.memory.offered
    assert np.array_equal(thrice.learner.memory.indices, once.learner.memory.indices)


class ScoresEachDomain(Strategy):
    def build(self, learner):
        self.found = []

    def begin_task(self, learner):
        test_sets = learner.scenario.tasks[-1].test_sets
        self.found.append([plain_accuracy(learner, test_set.images["test"]) for test_set in test_sets])


def test_each_domain_is_scored_untrained_and_before_its_task(short, monkeypatch):
    settings = [*short, "benchmark=quick_domains", "tasks=3", "epochs=1", own(ScoresEachDomain)]
    loop = train(*settings)
    found, measured = loop.learner.strategy["own"].found, loop.progress.transfer["test"]
    assert measured["untrained"] == pytest.approx(found[0])
    assert measured["before"] == pytest.approx([found[1][1], found[2][2]])
    monkeypatch.setattr(transfer, "has_a_meaning", lambda learner: False)
    assert same_state(train(*settings).learner, loop.learner)


@pytest.mark.parametrize(
    "settings", ["", "benchmark=quick_domains readout=nearest_mean", "benchmark=quick_domains tasks=1"]
)
def test_transfer_is_left_out_where_it_has_no_meaning(short, settings):
    assert transfer.of_untrained(make_learner(*short, *settings.split())) == {}


def test_a_nearest_mean_has_no_class_that_the_memory_still_lacks(tiny):
    curve = train(*tiny, "method=icarl", "tasks=2", "eval_steps=3").progress.curves["test"]
    *during, last = [point["accuracies"][1] for point in curve if point["task"] == 2]
    assert set(during) == {0} and last > 0


def test_a_head_on_features_is_evaluated_between_steps(on_features):
    watched, plain = (train(*on_features, "method=er", "tasks=2", f"eval_steps={every}") for every in (2, 0))
    assert len(watched.progress.curves["test"]) == 14 and same_state(watched.learner, plain.learner)
