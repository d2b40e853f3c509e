import math
from itertools import islice

from hypothesis import given, settings
from hypothesis import strategies as st

from cl_sweeps.config.ranges import Dimension
from cl_sweeps.settings import Tuning
from cl_sweeps.store.searches import TrialRecord
from cl_sweeps.tuning.sampling import as_tried, proposals
from cl_sweeps.tuning.schedule import planned_tasks, promise, ranked, stops_for, waves

TUNING = Tuning(seed=0, seeds=1, sampler="tpe", stopping=True)
RATE = Dimension(low=1e-4, high=1.0, log=True)


def test_the_first_wave_leaves_no_gap():
    for seed in range(5):
        wave = islice(proposals({"lr": RATE}, TUNING.model_copy(update={"seed": seed}), [{}], []), 8)
        eighths = [8 * position for position in sorted(RATE.position(values["lr"]) for values in wave)]
        assert all(abs(eighth - place - 0.5) < 0.6 for place, eighth in enumerate(eighths))


def test_later_waves_gather_near_the_best():
    def distance(values):
        return abs(math.log10(values["lr"]) + 3)

    def near(sampler):
        tried, scores = [], []
        for wave in waves(45):
            tuning = TUNING.model_copy(update={"sampler": sampler})
            tried += islice(proposals({"lr": RATE}, tuning, list(tried), scores), len(wave))
            scores = [-distance(values) for values in tried]
        return sum(distance(values) < 0.3 for values in tried)

    assert near("tpe") > near("random")


def test_a_small_space_is_tried_once_and_no_more():
    space = {"a": Dimension(choices=["x", "y"]), "n": Dimension(low=1.0, high=2.0, whole=True)}
    found = list(proposals(space, TUNING, [{"a": "x", "n": 1}], []))
    assert sorted((one["a"], one["n"]) for one in found) == [("x", 2), ("y", 1), ("y", 2)]


@settings(derandomize=True, max_examples=200)
@given(st.floats(-1e3, 1e3), st.floats(1e-6, 1e3), st.floats(0, 1))
def test_rounding_stays_in_the_interval_and_near_the_value(low, width, share):
    dimension = Dimension(low=low, high=low + width)
    value = min(low + share * width, low + width)
    assert dimension.holds(tried := as_tried(value, dimension))
    assert abs(tried - value) <= 0.0101 * width


def test_values_have_few_digits():
    assert as_tried(0.010716093154162982, RATE) == 0.011
    assert as_tried(0.99871, Dimension(low=0.99, high=0.9999)) == 0.9987


def test_stops_begin_at_task_two_and_save_what_the_manual_says():
    assert [stops_for(tasks) for tasks in (1, 2, 3, 5, 10, 20)] == [[], [], [2], [2, 3], [2, 5], [4, 10]]
    assert planned_tasks(30, 5, stops_for(5)) <= 30 * 5 / 2
    for tasks in (10, 20, 100):
        assert planned_tasks(30, tasks, stops_for(tasks)) <= 30 * tasks / 3
    assert planned_tasks(30, 5, []) == 150


def test_a_larger_budget_begins_with_the_same_waves():
    assert list(waves(100))[:3] == list(waves(30)) == [range(10), range(10, 20), range(20, 30)]


def test_ranking_puts_the_furthest_first_and_breaks_ties_by_number():
    def trial(*accuracies, diverged=False):
        return TrialRecord(
            values={}, accuracies=list(accuracies), promise=accuracies[-1], steps=0, diverged=diverged, runs=[]
        )

    trials = [trial(9.0, 5.0), trial(9.0, 9.0, diverged=True), trial(1.0, 1.0, 1.0), trial(1.0, 5.0), trial(1.0, 6.0)]
    assert ranked([4, 3, 2, 1, 0], trials) == [2, 4, 0, 3]


def test_neither_forgetting_nor_standing_still_looks_promising():
    balanced, forgetful, frozen = (promise(row, 2, 10) for row in ([70, 80], [55, 99], [99, 10]))
    assert (balanced, frozen) == (71, 54.5) and forgetful < balanced
    assert promise([55, 99], 2, 2) == promise([55, 99], 3, 10) == 77
