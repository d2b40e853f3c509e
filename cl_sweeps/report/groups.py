"""Runs into conditions, which differ only in seed, and conditions into sections, which share their data."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from cl_sweeps.config.origin import Origin
from cl_sweeps.errors import SettingError
from cl_sweeps.report.records import Record
from cl_sweeps.store.frame import place
from cl_sweeps.store.job import digest
from cl_sweeps.store.labels import assignment, describe, method_name
from cl_sweeps.store.versions import PresentCode, select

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
    shown: dict[str, str]  # flat settings as text; `code` is CURRENT unless its runs are of other code than the rest
    keys: list[str]  # the settings that its label names, apart from its method
    origin: Origin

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
    apart: list[tuple[Record, str]]  # runs of other code that were left out, each with the reason
    current: bool  # False if the code has changed since all of its runs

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


def make_conditions(records: list[Record], older: Collection[str]) -> list[Condition]:
    """`older` names the runs of other code."""
    groups = group_by(sorted(records, key=lambda record: record.seed), lambda record: record.content["condition"])
    descriptions = describe([members[0].content for members in groups.values()])
    names = {}
    for name, description in descriptions.items():
        first = groups[name][0]
        code = description.shown["code"] = digest(first.content["code"])[:8] if first.run.name in older else CURRENT
        names[name] = description.label if code == CURRENT else f"{description.label} code={code} (older)"
    counts = Counter(names.values())
    conditions = []
    for name, members in groups.items():
        description, shown = descriptions[name], descriptions[name].shown
        label = f"{names[name]} condition={name}" if counts[names[name]] > 1 else names[name]
        keys = [key for key in ("lambda", "buffer") if shown[key] != "null"]
        if shown["code"] != CURRENT:
            keys.append("code")
        for seed, twins in group_by(members, lambda record: record.seed).items():
            if len(twins) > 1:
                raise SettingError(
                    f"{twins[0].run.folder} and {twins[1].run.folder} are both seed {seed} of {label}, "
                    "which would count twice. Move one of them out of the store."
                )
        conditions.append(Condition(name, label, members, shown, keys + description.named, description.origin))

    def order(condition: Condition) -> Any:
        method = condition.settings["method"]
        rank = BASELINES.index(method) if method in BASELINES else len(BASELINES)
        return (
            rank,
            condition.method,
            [level_order(condition.shown.get(key, "absent")) for key in condition.keys],
            condition.id,
        )

    return sorted(conditions, key=order)


def make_sections(
    records: list[Record], only: str | None = None, *, validation: bool = False, older: bool = False
) -> list[Section]:
    """With `older`, runs of other code stay in, as conditions of their own."""
    if validation:
        records = [found.on_validation() for found in records if found.content["settings"]["stream"].get("validation")]
        if not records:
            raise SettingError("--validation: no run has validation data. Sweep with validation=0.1.")
    split = "validation" if validation else "test"
    groups = group_by(records, lambda record: place(record.content))
    present = PresentCode()
    versions = Counter(key[:2] for key in groups)
    sections: list[Section] = []
    for (benchmark, scale, data), members in sorted(groups.items()):
        parts = {"scale": scale} if scale != "full" else {}
        parts |= {"data": data[:8]} if versions[benchmark, scale] > 1 else {}
        parts |= {"split": split} if validation else {}
        name = re.sub(r"[^\w-]", "_", "-".join([benchmark, *parts.values()]), flags=re.ASCII)
        if any(section.name == name for section in sections):
            name += f"-{len(sections)}"
        title = ", ".join([benchmark, *(f"{key}={value}" for key, value in parts.items())])
        selection = select([(record.run, record.content) for record in members], present)
        apart = [] if older else [(one, why) for one in members if (why := selection.apart.get(one.run.name))]
        used = [record for record in members if older or record.run.name not in selection.apart]
        conditions = make_conditions(used, selection.apart)
        if only is not None:  # labelled again, since fewer conditions need fewer words
            kept = [record for condition in conditions if condition.matches(only) for record in condition.records]
            conditions = make_conditions(kept, selection.apart)
        if conditions:
            sections.append(Section(name, title, conditions, split, apart, selection.current))
    if records and not sections:
        raise SettingError(f"--only {only} matches no condition. Give words of a label, as in 'er,ider buffer=200'.")
    return sections
