"""Runs into conditions, which differ only in seed, and conditions into sections, which share their data."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from cl_sweeps.errors import SettingError
from cl_sweeps.report.records import Record
from cl_sweeps.store.labels import assignment, flatten, labels, method_name, naming_keys, shown_settings

BASELINES = ("finetune", "replay", "er")  # listed first, from the weakest
CURRENT = "current"

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def level_order(value: str) -> tuple[int, float, str]:
    """Off before on and small before large, so that the first level of a setting is its natural reference."""
    try:
        return 1, float(value), ""
    except ValueError:
        return 0 if value in ("null", "false", "absent", "reservoir", CURRENT) else 2, 0, value


@dataclass(eq=False)
class Condition:
    id: str
    label: str
    records: list[Record]  # by seed
    shown: dict[str, str]  # flat settings as text; `code` is CURRENT unless later code has run the same strategies
    keys: list[str]  # the settings that its label names, apart from its method

    @property
    def settings(self) -> dict[str, Any]:
        return self.records[0].content["settings"]

    @cached_property
    def method(self) -> str:
        return method_name(self.settings)

    @cached_property
    def done(self) -> list[Record]:
        return [record for record in self.records if record.status == "done"]

    @cached_property
    def results(self) -> list[dict[str, Any]]:
        return [record.content for record in self.done]

    def values(self, *path: str) -> dict[int, Any]:
        """By seed, what each result holds under a path of keys, where it has it."""
        found: dict[int, Any] = {record.seed: record.content for record in self.done}
        for key in path:
            found = {seed: value[key] for seed, value in found.items() if value.get(key) is not None}
        return found

    def matches(self, words: str) -> bool:
        """For "er,ider buffer=200": whether it is one of those methods, and has that setting."""
        have = {self.method, f"condition={self.id}", *self.label.split()}
        have |= {assignment(key, value) for key, value in self.shown.items()}

        def found(word: str) -> bool:
            key, equals, choices = word.rpartition("=")
            return any(f"{key}{equals}{choice}" in have for choice in choices.split(","))

        return words == self.label or all(map(found, words.split()))


def shared_label(conditions: list[Condition]) -> str:
    """The words that all their labels have."""
    words = [condition.label.split() for condition in conditions]
    return " ".join(word for word in words[0] if all(word in others for others in words))


@dataclass
class Section:
    """The conditions of one benchmark, at one scale, on the same images."""

    name: str  # of its folder
    title: str
    conditions: list[Condition]
    split: str  # that its scores are from: test or validation

    @property
    def finished(self) -> list[Condition]:
        return [condition for condition in self.conditions if condition.done]

    @cached_property
    def factors(self) -> dict[str, list[str]]:
        """For each method, the settings that its labels name. Not lambda, if that is only tuned to the buffer."""
        factors = {}
        for method, conditions in group_by(self.conditions, lambda condition: condition.method).items():
            points = {(condition.shown["buffer"], condition.shown["lambda"]) for condition in conditions}
            swept = len(points) > len(dict(points))
            keys = dict.fromkeys(key for condition in conditions for key in condition.keys)
            factors[method] = [key for key in keys if key != "lambda" or swept]
        return factors

    def families(self, key: str) -> list[list[Condition]]:
        """Finished conditions that differ in this one setting alone, each family in the order of its levels."""
        varied = (condition for condition in self.finished if key in self.factors[condition.method])

        def others(condition: Condition) -> tuple[str | None, ...]:
            return condition.method, *(
                condition.shown.get(name) for name in self.factors[condition.method] if name != key
            )

        return [
            sorted(family, key=lambda condition: level_order(condition.shown.get(key, "absent")))
            for family in group_by(varied, others).values()
            if len({condition.shown.get(key) for condition in family}) > 1
        ]


def latest_code(records: list[Record]) -> set[str]:
    """For each set of backbone and strategy classes, the code digest of its newest run."""
    newest = {}
    for record in sorted(records, key=lambda record: record.content.get("finished_at", "")):
        targets = sorted(str(value) for key, value in flatten(record.content["settings"]) if key.endswith("_target_"))
        newest[tuple(targets)] = record.content["code"]
    return set(newest.values())


def make_conditions(records: list[Record], latest: set[str]) -> list[Condition]:
    groups = group_by(sorted(records, key=lambda record: record.seed), lambda record: record.content["condition"])
    examples = {name: members[0].content for name, members in groups.items()}
    shown = {name: shown_settings(content) for name, content in examples.items()}
    names, named = labels(list(examples.values())), naming_keys(shown)
    conditions = []
    for name, members in groups.items():
        label = names[name].replace(f" code={shown[name]['code']}", "")
        keys = [key for key in ("lambda", "buffer") if shown[name][key] != "null"]
        if examples[name]["code"] in latest:
            shown[name]["code"] = CURRENT
        else:
            label += f" code={shown[name]['code']} (older)"
            keys.append("code")
        for seed, twins in group_by(members, lambda record: record.seed).items():
            if len(twins) > 1:
                raise SettingError(
                    f"{twins[0].run.folder} and {twins[1].run.folder} are both seed {seed} of {label}, "
                    "which would count twice. Move one of them out of the store."
                )
        conditions.append(Condition(name, label, members, shown[name], list(dict.fromkeys(keys + named[name]))))

    def order(condition: Condition) -> Any:
        method = condition.settings["method"]
        rank = BASELINES.index(method) if method in BASELINES else len(BASELINES)
        return rank, condition.method, [level_order(condition.shown[key]) for key in condition.keys], condition.id

    return sorted(conditions, key=order)


def make_sections(records: list[Record], only: str | None = None, *, validation: bool = False) -> list[Section]:
    def place(record: Record) -> tuple[str, str, str]:
        return record.content["settings"]["benchmark"], record.content["settings"]["scale"], record.content["data"][:8]

    if validation:
        records = [found.on_validation() for found in records if found.content["settings"]["stream"].get("validation")]
        if not records:
            raise SettingError("--validation: no run has validation data. Sweep with validation=0.1.")
    split = "validation" if validation else "test"
    groups = group_by(records, place)
    versions = Counter(key[:2] for key in groups)
    sections: list[Section] = []
    for (benchmark, scale, data), members in sorted(groups.items()):
        parts = {"scale": scale} if scale != "full" else {}
        parts |= {"data": data} if versions[benchmark, scale] > 1 else {}
        parts |= {"split": split} if validation else {}
        name = re.sub(r"[^\w-]", "_", "-".join([benchmark, *parts.values()]), flags=re.ASCII)
        if any(section.name == name for section in sections):
            name += f"-{len(sections)}"
        title = ", ".join([benchmark, *(f"{key}={value}" for key, value in parts.items())])
        latest = latest_code(members)
        conditions = make_conditions(members, latest)
        if only is not None:  # labelled again, since fewer conditions need fewer words
            kept = [record for condition in conditions if condition.matches(only) for record in condition.records]
            conditions = make_conditions(kept, latest)
        if conditions:
            sections.append(Section(name, title, conditions, split))
    if records and not sections:
        raise SettingError(f"--only {only} matches no condition. Give words of a label, as in 'er,ider buffer=200'.")
    return sections
