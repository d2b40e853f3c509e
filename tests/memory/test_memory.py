from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cl_sweeps import parts
from cl_sweeps.data.scenarios.scenario import Scenario, Task, domain_incremental
from cl_sweeps.errors import TrainingError
from cl_sweeps.memory.base import EMPTY
from cl_sweeps.memory.timeline import Timeline
from cl_sweeps.training.components import find

POLICIES = parts.names("memory")
PER_CLASS = 50
LABELS = np.repeat(np.arange(6), PER_CLASS)
TASKS = [Task(i + 1, slice(2 * i, 2 * i + 2), np.flatnonzero(i == LABELS // 2), []) for i in range(3)]
SCENARIO = Scenario(TASKS, [task.current for task in TASKS], list("abcdef"), LABELS, {})
FEATURES = np.random.default_rng(0).normal(1, 1, (len(LABELS), 5))


def memory_after(policy, capacity, tasks=3, seed=0):
    memory, rng = find(policy, "memory")(), np.random.default_rng(seed)
    memory.build(capacity, SCENARIO, 1)
    for task in TASKS[:tasks]:
        memory.offer(rng.permutation(task.train), rng)
        memory.finish_task(task, rng, lambda indices: FEATURES[indices])
    return memory


def class_counts(memory):
    return np.bincount(LABELS[memory.items], minlength=6).tolist()


def test_the_reservoir_keeps_every_offer_with_equal_probability():
    kept = np.concatenate([memory_after("reservoir", 30, seed=seed).items for seed in range(400)])
    assert np.bincount(LABELS[kept]) / len(kept) == pytest.approx([1 / 6] * 6, abs=0.015)


def test_the_balanced_reservoir_admits_like_the_plain_one_and_evicts_from_a_largest_class():
    plain, balanced = memory_after("reservoir", 20, tasks=1), memory_after("balanced", 20, tasks=1)
    content, offers = balanced.indices.copy(), TASKS[1].train
    slots = balanced.offer(offers, np.random.default_rng(1))
    assert np.array_equal(slots != EMPTY, plain.offer(offers, np.random.default_rng(1)) != EMPTY)
    for slot, index in zip(slots[slots != EMPTY], offers[slots != EMPTY], strict=True):
        counts = Counter(LABELS[content])
        assert counts[LABELS[content[slot]]] == max(counts.values())
        content[slot] = index
    assert np.array_equal(content, balanced.indices)


@pytest.mark.parametrize(
    ("policy", "capacity", "tasks", "expected"),
    [
        ("per_class", 24, 2, [4, 4, 4, 4, 0, 0]),
        ("per_class", 4, 3, [1, 1, 1, 1, 0, 0]),
        ("shrinking", 24, 2, [6, 6, 6, 6, 0, 0]),
        ("herding", 26, 3, [5, 5, 4, 4, 4, 4]),
        ("herding_per_class", 24, 2, [4, 4, 4, 4, 0, 0]),
        ("greedy", 24, 3, [4] * 6),
    ],
)
def test_quotas(policy, capacity, tasks, expected):
    assert class_counts(memory_after(policy, capacity, tasks)) == expected


@pytest.mark.parametrize("policy", POLICIES)
def test_any_capacity_works(policy):
    assert len(memory_after(policy, 0)) == 0
    assert len(memory_after(policy, 1)) == 1
    assert sorted(memory_after(policy, 10**12).items) == list(range(len(LABELS)))


def test_herding_matches_its_definition_and_keeps_the_first_picks():
    candidates = np.flatnonzero(LABELS == 0)
    unit = FEATURES[candidates] / np.linalg.norm(FEATURES[candidates], axis=1, keepdims=True)
    picks = []
    for k in range(1, 7):
        gaps = {i: np.linalg.norm(unit.mean(0) - (unit[i] + unit[picks].sum(0)) / k) for i in range(PER_CLASS)}
        picks.append(min(set(gaps) - set(picks), key=gaps.get))
    for policy, tasks, quota in (("herding", 1, 6), ("herding", 3, 2), ("herding_per_class", 1, 2)):
        items = memory_after(policy, 12, tasks).items
        assert items[LABELS[items] == 0].tolist() == candidates[picks[:quota]].tolist()


def test_the_quota_check_notices_a_missing_image():
    memory = memory_after("per_class", 24)
    assert memory.check(TASKS[-1]) == ["memory_quota"]
    memory.indices[0] = EMPTY
    with pytest.raises(TrainingError, match="per class"):
        memory.check(TASKS[-1])


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(sorted(POLICIES)), st.integers(0, 60), st.integers(0, 2), st.integers(1, 40), st.integers(0, 99))
def test_planned_draws_see_what_a_step_by_step_memory_would_hold(policy, capacity, tasks, size, seed):
    memory, rng = memory_after(policy, capacity, tasks), np.random.default_rng(seed)
    content = np.append(memory.indices, EMPTY)
    offers = np.where(rng.random((10, 10)) < 0.8, rng.permutation(TASKS[tasks].train).reshape(10, 10), EMPTY)
    timeline = Timeline(memory, offers, rng)
    steps = zip(*timeline.draw(size, rng), timeline.write_slots, offers, strict=True)
    for position, (slots, indices, count, writes, offered) in enumerate(steps):
        timeline.advance(position)
        assert np.array_equal(content[:-1], memory.indices)
        assert len(set(slots[:count])) == count == min(size, (content[:-1] != EMPTY).sum())
        assert np.array_equal(indices[:count], content[slots[:count]])
        assert EMPTY not in indices[:count]
        stored = writes[writes != memory.slots]
        assert len(set(stored)) == len(stored)
        content[writes] = offered
    timeline.advance(len(offers))
    assert np.array_equal(content[:-1], memory.indices)


def test_draws_are_uniform_over_slots():
    memory, rng = memory_after("per_class", 12), np.random.default_rng(0)
    slots, _, _ = Timeline(memory, np.full((6000, 1), EMPTY), rng).draw(5, rng)
    assert np.bincount(slots.ravel()) / 6000 == pytest.approx([5 / 12] * 12, abs=0.025)


def filled_by(policy, capacity, scenario, stored=()):
    """The memory's items after each task that is trained."""
    memory, rng = find(policy, "memory")(), np.random.default_rng(0)
    memory.build(capacity, scenario, 1)
    memory.store(np.array(stored, dtype=np.int64))
    for task in scenario.tasks[scenario.earlier :]:
        memory.offer(rng.permutation(task.train), rng)
        memory.finish_task(task, rng, lambda indices: FEATURES[indices])
        memory.check(task)
        yield memory.items


DOMAINS = np.arange(len(LABELS)) % 5
DOMAIN_STREAM = domain_incremental(
    {str(domain): np.flatnonzero(domain == DOMAINS) for domain in range(5)},
    {"any": {"test": np.arange(3)}},
    list("abcdef"),
    LABELS,
)


@pytest.mark.parametrize("policy", sorted(set(POLICIES) - {"reservoir", "balanced", "per_task"}))
def test_a_class_has_a_share_in_each_domain(policy):
    *_, items = filled_by(policy, 60, DOMAIN_STREAM)
    assert np.bincount(DOMAINS[items] * 6 + LABELS[items]).tolist() == [2] * 30


def test_a_memory_below_one_image_for_each_class_and_domain_has_some_of_all():
    *_, items = filled_by("per_class", 10, DOMAIN_STREAM)
    assert np.bincount(DOMAINS[items]).tolist() == [2] * 5 and len(set(LABELS[items])) == 6
    assert [len(items) for items in filled_by("shrinking", 10, DOMAIN_STREAM)] == [10] * 5


@pytest.mark.parametrize("policy", ["per_class", "shrinking", "herding", "clustered"])
def test_in_a_continued_run_a_known_class_chooses_among_its_stored_and_its_new_images(policy):
    stored = np.r_[0:12, 50:62]
    new = Task(2, slice(2, 3), np.r_[12:18, 100:150], [])
    tasks = [Task(1, slice(0, 2), stored, []), new]
    scenario = Scenario(tasks, [], list("abc"), LABELS, {}, disjoint=False, earlier=1, earlier_slots=24)
    (items,) = filled_by(policy, 24, scenario, stored)
    assert np.bincount(LABELS[items]).tolist() == [8, 8, 8] and set(range(50, 58)) <= set(items)
    assert 0 < np.isin(items, range(12, 18)).sum() < 8
