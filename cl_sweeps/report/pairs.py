"""Which conditions are worth comparing. Every pair added makes the correction harsher on the others."""

from collections.abc import Callable, Iterable
from typing import Any

from cl_sweeps.report.comparable import same_images
from cl_sweeps.report.conditions import BASELINES, CURRENT, Condition, group_by, level_order
from cl_sweeps.report.sections import Section
from cl_sweeps.store.labels import EFFORT, TUNED_EARLIER

BASES = {"icf": "replay", "icf_only": "finetune", "ider": "er"}  # what each paper measures its method against
TRAINING = (*EFFORT, "lr", "replay_size", "updates_per_batch", "memory", "optimizer.")
OF_A_PRESET = (*TRAINING, "readout", "strategies.")  # what each method may set for itself
LEEWAYS = ((), EFFORT, (*EFFORT, "lr"))  # the departures that may differ, if no reference has them equal
OPTIONAL = ("buffer", "memory", "replay_size")  # null where a method has no use for them
UNLISTED = ("domain_order", "updates_per_batch")  # every run has these, but lists them only if they are set

Pair = tuple[Condition, Condition]  # a condition and its reference


def base_methods(condition: Condition, methods: list[str], stand_in: str | None = None) -> list[str]:
    """Of these methods, those that it could be measured against, the most telling first."""
    method = condition.settings["method"]
    weaker = BASELINES[: BASELINES.index(method)] if method in BASELINES else BASELINES
    choices = [BASES.get(method), method.removesuffix("_id"), *reversed(weaker), stand_in]
    return [one for one in dict.fromkeys(choices) if one and one in methods and one != method and "+" not in one]


def both_have(one: Condition, other: Condition, key: str) -> bool:
    return key in UNLISTED or (key in one.shown and key in other.shown)


def differing(one: Condition, other: Condition, keys: Iterable[str]) -> list[str]:
    """Those of the settings that both have, with different values that no search chose."""
    given = (key for key in keys if key not in one.tuned and key not in other.tuned)
    shared = [key for key in given if both_have(one, other, key)]
    values = {key: (one.value(key), other.value(key)) for key in shared}
    return [key for key, both in values.items() if both[0] != both[1] and not (key in OPTIONAL and "null" in both)]


def unlabelled_differences(one: Condition, other: Condition) -> str:
    """How their training differs beyond what both labels say, as in "memory: balanced against reservoir"."""
    training = [key for key in one.shown | other.shown if key.startswith(TRAINING)]
    keys = differing(one, other, [key for key in training if not (key in one.keys and key in other.keys)])
    # A search that chose to train for longer has chosen more than a setting.
    searched = [key for key in (*EFFORT, "updates_per_batch") if key in (*one.tuned, *other.tuned)]
    keys += [key for key in searched if both_have(one, other, key) and one.value(key) != other.value(key)]
    return "; ".join(f"{key}: {one.value(key)} against {other.value(key)}" for key in keys)


def distance(one: Condition, other: Condition) -> tuple[int, int] | None:
    """The leeway that comparing them takes, and how many settings differ; None if they are too far apart.

    Each method's lambda is its own. So is a setting that both leave at their presets: labels name it as soon as a
    third condition varies it, which must not cost these two their comparison.
    """
    keys = differing(one, other, {*one.keys, *other.keys} - {"lambda", "code"})
    departures = {*one.origin.departures, *other.origin.departures}
    chosen = {key for key in keys if key in departures or not key.startswith(OF_A_PRESET)}
    return next(((rank, len(keys)) for rank, leeway in enumerate(LEEWAYS) if chosen <= set(leeway)), None)


def least(conditions: list[Condition], measure: Callable[[Condition], Any]) -> list[Condition]:
    """All that share the lowest measure, among those that have one."""
    measured = {condition: value for condition in conditions if (value := measure(condition)) is not None}
    lowest = min(measured.values(), default=None)
    return [condition for condition, value in measured.items() if value == lowest]


def tuned_alike(condition: Condition, candidates: list[Condition]) -> list[Condition]:
    """Those that were tuned if it was, and untuned if it was not, where there are any. A preset that won is both."""

    def is_unlike(other: Condition) -> bool:
        if condition.search:
            return not other.search
        return bool(other.tuning) and not other.won_as_preset

    return least(candidates, is_unlike)


def nearest(condition: Condition, candidates: list[Condition]) -> list[Condition]:
    near = [other for other in candidates if distance(condition, other) is not None]
    return least(tuned_alike(condition, near), lambda other: distance(condition, other))


def references_among(condition: Condition, candidates: list[Condition]) -> list[Condition]:
    """Of one method's conditions, the nearest; then by the same code, the fewest departures and the smallest buffer."""
    return least(
        nearest(condition, candidates),
        lambda other: (
            other.shown["code"] != condition.shown["code"],
            len(set(other.origin.departures) - set(other.tuned)),
            level_order(other.shown["buffer"]),
        ),
    )


def is_base_of(base: Condition, condition: Condition) -> bool:
    """Whether `condition` is `base` with an add-on, and otherwise has the same code, and the same settings
    apart from those that a search chose."""
    tuned = {*base.tuned, *condition.tuned}

    def without_addon(shown: dict[str, str]) -> dict[str, str]:
        ignored = ["addon", "lambda", "method.lambda", "code", *tuned]
        if base.shown["replay_size"] == "null":  # only the add-on draws from the memory
            ignored.append("replay_size")
        return {
            key: value for key, value in shown.items() if key not in ignored and not condition.origin.is_addons(key)
        }

    weight_is_tuned = "lambda" in base.tuned or "method.lambda" in condition.tuned
    codes = [one.records[0].content["code"] for one in (base, condition)]
    return (
        without_addon(base.shown) == without_addon(condition.shown)
        and (weight_is_tuned or base.shown["lambda"] == condition.shown.get("method.lambda", "null"))
        and (base.shown["code"] == condition.shown["code"] == CURRENT or codes[0].items() <= codes[1].items())
    )


def bases_among(condition: Condition, candidates: list[Condition]) -> list[Condition]:
    return tuned_alike(condition, [base for base in candidates if is_base_of(base, condition)])


def against_base_methods(section: Section) -> list[Pair]:
    conditions = [condition for condition in section.finished if condition.tuning != TUNED_EARLIER]
    methods = group_by(conditions, lambda condition: condition.method)
    pairs: dict[frozenset[Condition], Pair] = {}
    for condition in conditions:
        for role in condition.roles:
            if condition.settings["addon"] != "none":
                for base in bases_among(role, methods.get(condition.settings["method"], [])):
                    pairs[frozenset((condition, base))] = condition, base
                continue
            for method in base_methods(condition, list(methods), stand_in=conditions[0].method):
                if references := references_among(role, methods[method]):
                    for reference in references:
                        pairs.setdefault(frozenset((condition, reference)), (condition, reference))
                    break
    return list(pairs.values())


def against_presets(section: Section) -> list[Pair]:
    """Each search's winner against its method's preset, where that was run too."""
    by_id = {condition.id: condition for condition in section.finished}
    presets = {one: by_id.get(one.search.preset) for one in section.finished if one.search}
    return [(winner, preset) for winner, preset in presets.items() if preset and preset is not winner]


def default_pairs(section: Section) -> list[Pair]:
    """Each method against its base method, each level of a setting against the first, and tuned against untuned."""
    pairs = against_base_methods(section)
    based = {condition for condition, _ in pairs}
    for key in dict.fromkeys(key for keys in section.factors.values() for key in keys):
        for family in section.families(key):
            # The base method stands for lambda=0, which is a better reference than the smallest lambda.
            stands_in = key == "lambda" and family[0].settings["lambda"] != 0
            for place, condition in enumerate(family[1:], start=1):
                if not (stands_in and condition in based):
                    alike = (earlier for earlier in family[:place] if same_images(condition, earlier, section.split))
                    pairs.append((condition, next(alike, family[0])))
    return list(dict.fromkeys(pairs + against_presets(section)))


def baseline_pairs(section: Section, words: str) -> list[Pair]:
    """Every other condition against the baseline; of several baselines, against those with the nearest settings."""
    baselines = [condition for condition in section.finished if condition.matches(words)]

    def references(condition: Condition) -> list[Condition]:
        if len(baselines) == 1:
            return baselines
        own = [
            baseline for baseline in baselines if baseline.method == condition.settings["method"] != condition.method
        ]
        others = [baseline for baseline in baselines if baseline not in own and baseline.tuning != TUNED_EARLIER]
        return bases_among(condition, own) + nearest(condition, others)  # only an add-on has bases

    return [
        (condition, baseline)
        for condition in section.finished
        if condition not in baselines
        for baseline in dict.fromkeys(found for role in condition.roles for found in references(role))
    ]
