"""Which conditions are worth comparing. Every pair added makes the correction harsher on the others."""

from itertools import product

from cl_sweeps.report.conditions import BASELINES, CURRENT, Condition, group_by
from cl_sweeps.report.sections import Section
from cl_sweeps.store.labels import EFFORT

BASES = {"icf": "replay", "icf_only": "finetune", "ider": "er"}  # what each paper measures its method against
LEEWAYS = ((), EFFORT, (*EFFORT, "lr"))  # what may differ, if no base has it equal: methods set their own

Pair = tuple[Condition, Condition]  # a condition and its reference


def base_methods(condition: Condition, methods: list[str]) -> list[str]:
    """The methods that it could be measured against, the most telling first."""
    method = condition.settings["method"]
    weaker = BASELINES[: BASELINES.index(method)] if method in BASELINES else BASELINES
    choices = [BASES.get(method), method.removesuffix("_id"), *reversed(weaker), methods[0]]
    return [choice for choice in dict.fromkeys(choices) if choice in methods and choice != method and "+" not in choice]


def comparable(one: Condition, other: Condition, apart_from: tuple[str, ...] = ()) -> bool:
    """Whether they agree on every setting that a label names and both have. Each method's lambda is its own."""
    return all(
        one.shown.get(key, value) == value
        for key in {*one.keys, *other.keys} - {"lambda", "code", *apart_from}
        if (value := other.shown.get(key)) is not None
        and not (key in ("buffer", "memory", "replay_size") and "null" in (value, one.shown.get(key)))
    )


def is_base_of(base: Condition, condition: Condition) -> bool:
    """Whether `condition` is `base` with an add-on, and otherwise has the same settings and code."""

    def without_addon(shown: dict[str, str]) -> dict[str, str]:
        ignored = ["addon", "lambda", "method.lambda", "code"]
        if base.shown["replay_size"] == "null":  # only the add-on draws from the memory
            ignored.append("replay_size")
        return {
            key: value for key, value in shown.items() if key not in ignored and not condition.origin.is_addons(key)
        }

    codes = [one.records[0].content["code"] for one in (base, condition)]
    return (
        without_addon(base.shown) == without_addon(condition.shown)
        and base.shown["lambda"] == condition.shown.get("method.lambda", "null")
        and (base.shown["code"] == condition.shown["code"] == CURRENT or codes[0].items() <= codes[1].items())
    )


def against_base_methods(section: Section) -> list[Pair]:
    methods = group_by(section.finished, lambda condition: condition.method)
    pairs: dict[frozenset[Condition], Pair] = {}
    for condition in section.finished:
        if condition.settings["addon"] != "none":
            for base in methods.get(condition.settings["method"], []):
                if is_base_of(base, condition):
                    pairs[frozenset((condition, base))] = condition, base
            continue
        for method, leeway in product(base_methods(condition, list(methods)), LEEWAYS):
            if found := [other for other in methods[method] if comparable(condition, other, leeway)]:
                same_age = (other for other in found if other.shown["code"] == condition.shown["code"])
                reference = next(same_age, found[0])
                pairs.setdefault(frozenset((condition, reference)), (condition, reference))
                break
    return list(pairs.values())


def default_pairs(section: Section) -> list[Pair]:
    """Each method against its base method, and each level of a setting against the first, all else being equal."""
    pairs = against_base_methods(section)
    based = {condition for condition, _ in pairs}
    for key in dict.fromkeys(key for keys in section.factors.values() for key in keys):
        for reference, *others in section.families(key):
            # The base method stands for lambda=0, which is a better reference than the smallest lambda.
            stands_in = key == "lambda" and reference.settings["lambda"] != 0
            pairs += [(other, reference) for other in others if not (stands_in and other in based)]
    return pairs


def baseline_pairs(section: Section, words: str) -> list[Pair]:
    """Every other condition against the baseline; of several baselines, against those with its settings."""
    baselines = [condition for condition in section.finished if condition.matches(words)]

    def fits(condition: Condition, baseline: Condition) -> bool:
        if baseline.method == condition.settings["method"] != condition.method:  # an add-on on the baseline's method
            return is_base_of(baseline, condition)
        return comparable(condition, baseline)

    return [
        (condition, baseline)
        for condition in section.finished
        if condition not in baselines
        for baseline in baselines
        if len(baselines) == 1 or fits(condition, baseline)
    ]
