"""Whether two conditions' scores measure the same thing. They are held against each other seed by seed."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from cl_sweeps.report.conditions import Condition
from cl_sweeps.store.result import (
    ACCURACY,
    BALANCED,
    ECE,
    INCREMENTAL,
    ONLINE,
    VALIDATION,
    Content,
    Score,
    has_other_test_domains,
    is_uneven,
)

MAX_NAMED_DOMAINS = 4
OTHER_IMAGES = "Not all conditions were scored on the same images: compare only those that were."

Facts = dict[str, Any]  # under the words that name a difference in them


def held_out_images(result: Content, split: str) -> Facts:
    """What decides the images of a split. A setting that has no effect on the data is stored at its default."""
    stream, summary = result["settings"]["stream"], result["data_summary"] or {}
    drawn = {f"data.{name}": stream.get(name) for name in ("test_share", "split_seed")}
    test_is_drawn = not summary.get("counts", {}).get("test") and not has_other_test_domains(result)
    facts: Facts = {"benchmark.domains": stream.get("domains")}
    if split == "test":
        facts |= {"test domains": set(result.get("test_domains") or ())}
        return facts | {"test images": test_is_drawn} | (drawn if test_is_drawn else {})
    facts |= {"training domains": set(result.get("domains") or ())}
    facts |= {"validation images": (stream.get("validation"), summary.get("validation"))}
    return facts if stream.get("validation") == "given" else facts | drawn


def tasks_of(result: Content) -> list[Any]:
    """Each task's domain, or else its new classes."""
    edges = pairwise([0, *accumulate(result["task_classes"])])
    return result.get("domains") or [frozenset(result["classes"][start:stop]) for start, stop in edges]


def differences(one: Content, other: Content, score: Score, split: str) -> Iterator[str]:
    split = "validation" if score == VALIDATION else split

    def facts_of(result: Content) -> Facts:
        facts = held_out_images(result, split)
        if score in (INCREMENTAL, *ONLINE):  # joint training has the same tasks, but is scored on all from the start
            facts["split into tasks"] = tasks_of(result), len(result["accuracy_matrix"])
        # These are means over the tasks. Where all are even, accuracy is that of all the images however they are split.
        elif score == ECE or (score in (ACCURACY, VALIDATION) and (is_uneven(one) or is_uneven(other))):
            facts["split into tasks"] = None if result.get("domains") else set(tasks_of(result))
        if score in ONLINE:
            settings = result["settings"]
            facts |= {name: settings.get(name) for name in ("eval_steps", "eval_images")}
            if settings.get("eval_images"):
                facts["data.split_seed"] = settings["stream"]["split_seed"]  # it chooses those images
        return facts

    ours, theirs = facts_of(one), facts_of(other)
    return (name for name in ours if name in theirs and ours[name] != theirs[name])


def obstacle(one: Condition, other: Condition, score: Score, split: str) -> str:
    """The first difference that keeps their scores from being compared, as in "test domains"; empty if none does."""
    theirs = other.values()
    shared = [(result, theirs[seed]) for seed, result in one.values().items() if seed in theirs]
    return next((name for results in shared for name in differences(*results, score, split)), "")


def same_images(one: Condition, other: Condition, split: str) -> bool:
    """Balanced accuracy depends on the images alone."""
    return not obstacle(one, other, BALANCED, split)


def all_on_same_images(conditions: Sequence[Condition], split: str) -> bool:
    first: dict[int, Facts] = {}  # by seed
    return all(
        first.setdefault(seed, facts := held_out_images(result, split)) == facts
        for condition in conditions
        for seed, result in condition.values().items()
    )


def scored_domains(condition: Condition) -> str:
    """Its test domains, by name if they are few and its seeds share them."""
    first, *others = (sorted(result.get("test_domains") or ()) for result in condition.results)
    if any(names != first for names in others):
        return "each seed's own domains"
    return ", ".join(first) if len(first) <= MAX_NAMED_DOMAINS else f"{len(first)} domains"
