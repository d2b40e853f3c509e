"""Names for conditions: short, but showing the settings in which two of them differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

FIRST = ("benchmark", "scale", "memory", "epochs", "lr", "batch_size")
LAST = ("data", "code")
HEADLINE = ("method", "addon", "lambda", "buffer")
PROTOCOL = (
    "validation",
    "class_order",
    "tasks",
    "test_share",
    "split_seed",
    "precision",
    "data",
    "backbone.",
    "transform.",
)
EFFORT = ("epochs", "batch_size")  # some methods set their own
TUNED_PER_BUFFER = ("lr", "optimizer.", "strategies.")
ABSENT = "absent"

Shown = Mapping[str, str]  # a condition's flat settings, as text


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, "" if name == "stream" else f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def show(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def method_name(settings: Mapping[str, Any]) -> str:
    return settings["method"] if settings["addon"] == "none" else f"{settings['method']}+{settings['addon']}"


def headline(settings: Mapping[str, Any]) -> str:
    """The method with its add-on, lambda and buffer, as in "er+icf lambda=0.1 buffer=200"."""
    values = (f"{name}={show(settings[name])}" for name in ("lambda", "buffer") if settings[name] is not None)
    return " ".join([method_name(settings), *values])


def shown_settings(run: Mapping[str, Any]) -> dict[str, str]:
    flat = {key: show(value) for key, value in flatten(run["settings"]) if key != "seed"}
    return flat | {"data": run["data"][:8], "code": run["code"][:8]}


def assignment(key: str, value: str) -> str:
    if key.endswith("._target_"):
        key, value = key.removesuffix("._target_"), value.rpartition(".")[2]
    return f"{key.removeprefix('strategies.')}={value}"


def differ(key: str, alike: Sequence[Shown]) -> bool:
    """Whether a setting varies by itself: a strategy's weight follows lambda, and lambda=0 can remove a strategy."""
    values = {settings.get(key, ABSENT) for settings in alike}
    if key.startswith("strategies.") and len({settings["lambda"] for settings in alike}) > 1:
        values.discard(ABSENT)
        if all(settings.get(key, settings["lambda"]) == settings["lambda"] for settings in alike):
            return False
    return len(values) > 1


def brings(named: str, key: str) -> bool:
    """Whether choosing one setting also chooses another, which a label then need not name."""
    if named.endswith("._target_"):
        return key.startswith(named.removesuffix("_target_"))
    return named in ("benchmark", "scale") or (named, key) == ("batch_size", "replay_size")


def naming_keys(conditions: Mapping[str, Shown]) -> dict[str, list[str]]:
    """The settings that each condition's label needs beyond its headline."""
    named: dict[str, list[str]] = {condition: [] for condition in conditions}
    rest = sorted({key for settings in conditions.values() for key in settings} - {*FIRST, *LAST, *HEADLINE})

    def name_where_different(key: str, same: Sequence[str] | None) -> None:
        groups = defaultdict(list)
        for condition, settings in conditions.items():
            settled = (name for name in named[condition] if same == HEADLINE or brings(name, key))
            shared = () if same is None else (*same, *settled)
            groups[tuple((name, settings.get(name)) for name in shared)].append(condition)
        for group in groups.values():
            if differ(key, [conditions[condition] for condition in group]):
                for condition in group:
                    if key in conditions[condition] and key not in named[condition]:
                        named[condition].append(key)

    for key in FIRST[:2]:
        name_where_different(key, None)
    for key in (*rest, "data"):  # among all methods
        if key.startswith(PROTOCOL):
            name_where_different(key, [])
    for key in (*FIRST[2:], *rest):  # among one method's conditions
        name_where_different(key, ["method", "addon", *["buffer"] * key.startswith(TUNED_PER_BUFFER)])
    for key in (*rest, "code"):  # among those that would still share a label
        name_where_different(key, HEADLINE)
    for key in EFFORT:  # where it is not the usual one
        counts = Counter((settings["benchmark"], settings["scale"], settings[key]) for settings in conditions.values())
        usual = {place[:2]: place[2] for place, _ in reversed(counts.most_common())}
        for condition, settings in conditions.items():
            if settings[key] != usual[settings["benchmark"], settings["scale"]] and key not in named[condition]:
                named[condition].append(key)
    return named


def labels(runs: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """A distinct label for each condition among `run.json` or `result.json` contents."""
    examples = {run["condition"]: run for run in runs}
    shown = {condition: shown_settings(run) for condition, run in examples.items()}
    names = {
        condition: " ".join(
            [headline(examples[condition]["settings"]), *(assignment(key, shown[condition][key]) for key in keys)]
        )
        for condition, keys in naming_keys(shown).items()
    }
    counts = Counter(names.values())
    return {condition: name + f" condition={condition}" * (counts[name] > 1) for condition, name in names.items()}
