"""Runs into conditions, whose runs differ only in seed."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any, TypeVar

from cl_sweeps.config.origin import Origin
from cl_sweeps.errors import SettingError
from cl_sweeps.report.names import published_name
from cl_sweeps.report.records import Record
from cl_sweeps.settings import UNUSED
from cl_sweeps.store.job import digest
from cl_sweeps.store.labels import TUNED, assignment, describe, method_name, show, winners
from cl_sweeps.store.result import ACCURACY, VALIDATION, Score, accuracy_by_class
from cl_sweeps.store.searches import SearchRecord, latest
from cl_sweeps.store.summary import Circumstances, circumstances, is_repeated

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


def spellings(value: str) -> list[str]:
    """As it was typed, and if it is a number, as a label writes it."""
    with suppress(ValueError):
        return [value, show(float(value))]
    return [value]


def alternatives(text: str) -> list[str]:
    """Split at the commas that are not inside a list."""
    found, depth = [""], 0
    for character in text:
        depth += (character == "[") - (character == "]")
        if character == "," and depth <= 0:
            found.append("")
        else:
            found[-1] += character
    return found


@dataclass(eq=False)
class Condition:
    id: str
    label: str
    records: list[Record]  # by seed
    shown: dict[str, str]  # flat settings as text; `code` is CURRENT unless its runs are of other code than the rest
    keys: list[str]  # the settings that its label names, apart from its method
    origin: Origin
    name: str  # under which its method is published, as in "DER++"
    search: SearchRecord | None  # that it won, unless a later search has replaced that
    tuned: list[str]  # the settings that a search chose
    tuning: str  # its label's word for them: TUNED, TUNED_EARLIER or nothing
    beaten_by: str | None = None  # the condition that won the latest search, if this is that search's preset
    title: str = ""  # its name and what tells it from the others of its section, as in "DER++ (buffer=200)"

    @property
    def settings(self) -> dict[str, Any]:
        return self.records[0].content["settings"]

    @cached_property
    def method(self) -> str:
        return method_name(self.settings)

    @property
    def method_order(self) -> tuple[int, str]:
        """The baselines come first."""
        method = self.settings["method"]
        return BASELINES.index(method) if method in BASELINES else len(BASELINES), self.method

    @property
    def is_upper_bound(self) -> bool:
        """Whether it trains on all tasks at once."""
        return self.shown.get("method.joint") == "true"

    @property
    def won_as_preset(self) -> bool:
        """Whether its search found nothing better than the preset, so that it is the untuned condition too."""
        return self.search is not None and self.search.preset == self.id

    @property
    def roles(self) -> list["Condition"]:
        """Itself, and if it is a preset that won, a copy that no search has touched."""
        return [self, replace(self, search=None, tuned=[], tuning="")] if self.won_as_preset else [self]

    @cached_property
    def done(self) -> list[Record]:
        return [record for record in self.records if record.status == "done"]

    @property
    def has_failed_seeds(self) -> bool:
        return any(record.status == "failed" for record in self.records)

    @cached_property
    def results(self) -> list[dict[str, Any]]:
        return [record.content for record in self.done]

    @cached_property
    def circumstances(self) -> Circumstances:
        return circumstances(self.results)

    @cached_property
    def class_means(self) -> dict[str, float]:
        """Each class's final accuracy over the seeds, by name, since seeds may order the classes differently."""
        found = defaultdict(list)
        for result in self.results:
            for name, accuracy in accuracy_by_class(result).items():
                found[name].append(accuracy)
        return {name: fmean(accuracies) for name, accuracies in found.items()}

    def value(self, key: str) -> str:
        """A setting as text, with a number for a replay size that follows the batch size."""
        if key not in self.shown:
            return show(UNUSED[key])
        return self.shown["batch_size" if (key, self.shown[key]) == ("replay_size", "batch_size") else key]

    def scores(self, score: Score) -> dict[int, float]:
        """By seed. One value that was repeated is made exactly equal, so that no test finds a spread in it."""
        found = self.values(*score.path)
        return dict.fromkeys(found, next(iter(found.values()))) if self.repeats(found.values()) else found

    def repeats(self, values: Iterable[float]) -> bool:
        return is_repeated(list(values), self.results)

    def domain_names(self, result: dict[str, Any]) -> list[str]:
        """Those of one seed's test domains. Where the seeds drew different domains, they go by their places."""
        names = result["test_domains"]
        return names if self.seeds_share_domains else [f"domain {place}" for place in range(1, len(names) + 1)]

    @cached_property
    def seeds_share_domains(self) -> bool:
        return len({frozenset(result["test_domains"]) for result in self.results}) == 1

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
        have |= {f"{key}={value}" for key, value in self.shown.items()}

        def found(word: str) -> bool:
            key, equals, choices = word.rpartition("=")
            return any(f"{key}{equals}{text}" in have for one in alternatives(choices) for text in spellings(one))

        return words == self.label or all(map(found, re.sub(r"\s*,\s*", ",", words).split()))


def shared_label(conditions: list[Condition]) -> str:
    """The words that all their labels have."""
    words = [condition.label.split() for condition in conditions]
    return " ".join(word for word in words[0] if all(word in others for others in words))


def deciding_score(conditions: Iterable[Condition]) -> Score:
    """What to choose among them by: validation accuracy, if they all have it."""
    return VALIDATION if all(condition.scores(VALIDATION) for condition in conditions) else ACCURACY


def titled(name: str, words: list[str]) -> str:
    """As in "DER++ (λ=0.1, tuned)". A long fraction is cut to three significant digits."""
    details = ", ".join(re.sub("^lambda=", "λ=", word) for word in words if word != "(older)")
    details = re.sub(r"(?<==)\d\.\d{7,}(e-\d+)?(?=,|$)", lambda number: f"{float(number[0]):.3g}", details)
    return f"{name} ({details})" if details else name


def titles(conditions: list[Condition], omitted: Collection[str] = ()) -> dict[Condition, str]:
    """Each one's published name, with the words of its label that not all have, apart from the `omitted` settings.

    Lambda is named only where it tells two conditions of a method apart, and the buffer only if there are several.
    """
    shared = set(shared_label(conditions).split()) if conditions else set()
    unsaid = set(omitted)
    if len({one.shown["buffer"] for one in conditions} - {"null"}) < 2:
        unsaid.add("buffer")

    def title(one: Condition, hidden: Collection[str]) -> str:
        words = [
            word
            for word in one.label.removeprefix(one.method).split()
            if word not in shared and word.partition("=")[0] not in hidden
        ]
        return titled(one.name, words)

    found: dict[Condition, str] = {}
    for alike in group_by(conditions, lambda one: one.method).values():
        points = {(one.shown["buffer"], one.shown["lambda"]) for one in alike if "lambda" in one.keys}
        hidden = unsaid if len(points) > len(dict(points)) else {*unsaid, "lambda"}
        found |= {one: title(one, hidden) for one in alike}
    counts = Counter(found.values())
    return {one: text if counts[text] == 1 or omitted else one.label for one, text in found.items()}


def make_conditions(
    records: list[Record], older: Collection[str], data: str, own_names: Mapping[str, str] | None = None
) -> list[Condition]:
    """`older` names the runs of other code, and `data` is the name of their data."""
    searches = records[0].searches if records else []
    won = {name: search for name, (search, word) in winners(searches).items() if word == TUNED}
    beaten = {search.preset: search.condition for search in latest(searches) if search.condition != search.preset}
    groups = group_by(sorted(records, key=lambda record: record.seed), lambda record: record.content["condition"])
    descriptions = describe([members[0].content for members in groups.values()], searches)
    names = {}
    for name, description in descriptions.items():
        first = groups[name][0]
        description.shown["data"] = data
        code = description.shown["code"] = digest(first.content["code"])[:8] if first.run.name in older else CURRENT
        names[name] = description.label if code == CURRENT else f"{description.label} code={code} (older)"
    counts = Counter(names.values())
    conditions = []
    for name, members in groups.items():
        description, shown = descriptions[name], descriptions[name].shown
        label = f"{names[name]} condition={name}" if counts[names[name]] > 1 else names[name]
        keys = [key for key in ("lambda", "buffer") if shown[key] != "null" and key not in description.tuned]
        if shown["code"] != CURRENT:
            keys.append("code")
        if twins := [(one, other) for one, other in pairwise(members) if one.seed == other.seed]:
            one, other = twins[0]
            raise SettingError(
                f"{one.run.folder} and {other.run.folder} are both seed {one.seed} of {label}, "
                "which would count twice. Move one of them out of the store."
            )
        conditions.append(
            Condition(
                id=name,
                label=label,
                records=members,
                shown=shown,
                keys=keys + description.named,
                origin=description.origin,
                name=published_name(method_name(shown), own_names),
                search=won.get(name),
                tuned=description.tuned,
                tuning=description.tuning,
                beaten_by=beaten.get(name),
            )
        )
    for condition, title in titles(conditions).items():
        condition.title = title

    def order(condition: Condition) -> Any:
        return (
            condition.method_order,
            condition.tuning,
            [level_order(condition.shown.get(key, "absent")) for key in condition.keys],
            condition.id,
        )

    return sorted(conditions, key=order)
