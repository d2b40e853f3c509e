"""Names for conditions: the method, and every setting in which it departs from its preset or from its like."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cl_sweeps.config.origin import ABSENT, ENCODING, Origin, described, part_of
from cl_sweeps.settings import as_typed
from cl_sweeps.store.searches import SearchRecord, latest

HEADLINE = ("method", "addon", "lambda", "buffer")
ALIKE = ("method", "addon", "buffer", "benchmark", "scale", "backbone._target_")  # these make one preset
CONTEXT = ("benchmark", "scale", "precision", *ENCODING)  # named for all conditions, if any two differ
PROTOCOL = (
    *("scenario", "tasks", "class_order", "domain_order", "validation", "eval_steps", "eval_images", "start_from"),
    *("data.", "benchmark.", "scale.", "backbone.", "pretrained"),
)
EFFORT = ("epochs", "batch_size")
DATA = ("data", "class_names", "validation_images")
BUILT_IN = "built-in"  # the name of data that no data.path gave
TUNED, TUNED_EARLIER = "tuned", "tuned-earlier"  # the winner of a search, and of one that a later search replaced


def show(value: Any) -> str:
    """A value as it is typed."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list):
        return "[" + ",".join(map(show, value)) + "]"
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def method_name(settings: Mapping[str, Any]) -> str:
    return settings["method"] if settings["addon"] == "none" else f"{settings['method']}+{settings['addon']}"


def headline(settings: Mapping[str, Any]) -> str:
    """The method with its add-on, lambda and buffer, as in "er+icf lambda=0.1 buffer=200"."""
    values = {name: show(settings[name]) for name in ("lambda", "buffer")}
    return " ".join([method_name(settings), *(f"{name}={text}" for name, text in values.items() if text != "null")])


def assignment(name: str, value: str) -> str:
    return f"{name.removeprefix('strategies.').removesuffix('._target_')}={value}"


def not_at_lambda(settings: Mapping[str, Any], origin: Origin) -> dict[str, str]:
    """Arguments that lambda stands for, but that had another value. Release 0.1.0 let that pass."""
    found = {}
    for name in origin.lambda_arguments:
        value = as_typed(settings).get(name)
        if isinstance(value, int | float) and value != settings["lambda"]:
            found[name] = show(value)
    return found


@dataclass
class Description:
    """A condition in words."""

    origin: Origin
    shown: dict[str, str]  # every setting as text, under its typed name, and the inputs
    named: list[str]  # those that its label shows beyond the headline
    tuned: list[str] = field(default_factory=list)  # those that a search chose, for which its label has one word
    tuning: str = ""  # that word

    @classmethod
    def of(cls, run: Mapping[str, Any], data: str) -> "Description":
        """From the content of a run.json or a result.json, and the name of its data."""
        origin = Origin(**run["origin"])
        shown = {name: show(value) for name, value in described(run["settings"], origin).items()}
        summary = run["data_summary"] or {}
        digests = {
            "class_names": summary.get("class_names"),
            "validation_images": summary.get("validation"),
            "pretrained": run["pretrained"],
        }
        shown |= {"data": data} | {name: value[:8] for name, value in digests.items() if value}
        unexplained = not_at_lambda(run["settings"], origin)
        return cls(origin, shown | unexplained, [*origin.departures, *unexplained])

    def mark_as_winner(self, search: SearchRecord, word: str) -> None:
        searched = {self.shown_name(name) for name in search.space}
        values = {self.shown.get(name) for name in searched if name.startswith("strategies.") or "lambda" in name}
        # An argument may refer to a searched one, as BFP's logit_weight does. It then departs with the same value.
        following = {
            name for name in self.named if name.startswith("strategies.") and self.shown.get(name, "") in values
        }
        self.tuned, self.tuning = sorted(searched | following), word if searched else ""

    def shown_name(self, name: str) -> str:
        """An argument that a lambda stands for is shown as that lambda."""
        if name in self.origin.lambda_arguments or (name == "method.lambda" and self.shown["addon"] == "none"):
            return "lambda"
        return "method.lambda" if name in self.origin.method_lambda_arguments else name

    def has_given(self, name: str) -> bool:
        """Whether it has this setting, from its preset or from the user and not from a search."""
        return name in self.shown and name not in self.tuned

    @property
    def method_lambda(self) -> str:
        """The method's own weight, which under an add-on is not the one in the headline."""
        return self.shown["lambda"] if self.shown["addon"] == "none" else self.shown.get("method.lambda", "null")

    @property
    def label(self) -> str:
        named = [name for name in self.named if name in self.shown or name not in ENCODING]
        words = [assignment(name, self.shown.get(name, ABSENT)) for name in named]
        given = self.shown | dict.fromkeys(self.tuned, "null")
        return " ".join(filter(None, [headline(given), *words, self.tuning]))


def data_file(run: Mapping[str, Any]) -> str | None:
    """None for a run of release 0.1.0, whose result does not say."""
    summary = run["data_summary"]
    return None if summary is None else summary["file"] or BUILT_IN


def data_names(files: Iterable[tuple[str, str | None]]) -> dict[str, str]:
    """From pairs of a digest and a file's name, a distinct name for each digest."""
    known = defaultdict(set)
    for digest, file in files:
        known[digest].add(file)
    names = {digest: min(filter(None, found), default=digest[:8]) for digest, found in known.items()}
    counts = Counter(names.values())
    return {digest: f"{name}@{digest[:8]}" if counts[name] > 1 else name for digest, name in names.items()}


def winners(searches: Sequence[SearchRecord]) -> dict[str, tuple[SearchRecord, str]]:
    """For each condition that has won a search, the search and the word for its label.

    A preset that won an earlier search, and lost the latest, is only the preset again.
    """
    earlier = {one.condition: (one, TUNED_EARLIER) for one in searches if one.condition not in (None, one.preset)}
    found = earlier | {one.condition: (one, TUNED) for one in latest(list(searches))}
    return {str(condition): won for condition, won in found.items()}


def describe(runs: Sequence[Mapping[str, Any]], searches: Sequence[SearchRecord] = ()) -> dict[str, Description]:
    """A description of each condition among the contents of run.json or result.json files."""
    examples = {run["condition"]: run for run in runs}
    files = defaultdict(list)  # by benchmark
    for run in examples.values():
        files[run["settings"]["benchmark"]].append((run["data"], data_file(run)))
    names = {benchmark: data_names(pairs) for benchmark, pairs in files.items()}
    found = {
        condition: Description.of(run, names[run["settings"]["benchmark"]][run["data"]])
        for condition, run in examples.items()
    }
    for condition, (search, word) in winners(searches).items():
        if condition in found:
            found[condition].mark_as_winner(search, word)
    context = [name for name in CONTEXT if len({one.shown.get(name) for one in found.values()}) > 1]
    for name in DATA:  # data is named by its benchmark, unless a benchmark has several
        pairs = {(one.shown["benchmark"], one.shown[name]) for one in found.values() if name in one.shown}
        if len(pairs) > len(dict(pairs)) and "data" not in context:
            context.append(name)
    for alike in grouped(found.values(), (*ALIKE, "encoder")):
        name_what_varies(alike, lambda name: name not in (*HEADLINE, *DATA))
    for alike in grouped(found.values(), [name for name in ALIKE if name != "addon"]):
        name_what_varies_under_addons(alike)
    for alike in grouped(found.values(), ("benchmark", "scale", "encoder")):  # its files may have been edited
        name_what_varies(alike, lambda name: name.startswith(PROTOCOL))
        name_unusual_effort(alike)
    replay_size_named = any("replay_size" in one.named for one in found.values())
    for one in found.values():
        if replay_size_named and one.shown.get("replay_size") == "batch_size":  # a label gives the number
            one.shown["replay_size"] = one.shown["batch_size"]
        one.named = [*context, *sorted(set(one.named) - {*context, *one.tuned}, key=reading_order)]
    return found


def reading_order(name: str) -> tuple[bool, bool, str]:
    """The protocol comes first, and the strategies last."""
    return not name.startswith(PROTOCOL), name.startswith("strategies."), name


def grouped(descriptions: Iterable[Description], names: Sequence[str]) -> list[list[Description]]:
    groups = defaultdict(list)
    for one in descriptions:
        groups[tuple(one.shown.get(name) for name in names)].append(one)
    return list(groups.values())


def name_what_varies(descriptions: list[Description], counts: Callable[[str], bool]) -> None:
    """An argument is compared only among those that have the same part. An add-on's strategies go with its lambda."""
    for name in filter(counts, {name for one in descriptions for name in one.shown}):
        part = part_of(name)
        having = [one for one in descriptions if one.has_given(name)]
        some_lack_it = name == part and 0 < len(having) < len(descriptions) and not having[0].origin.is_addons(name)
        for group in grouped(having, [part] if part and part != name else []):
            if some_lack_it or len({one.shown[name] for one in group}) > 1:
                for one in group:
                    one.named.append(name)


def name_what_varies_under_addons(descriptions: list[Description]) -> None:
    """Among one method with and without add-ons, so that no other difference is taken for an add-on's effect."""
    if len({one.shown["addon"] for one in descriptions}) == 1:
        return
    origins = {one.shown["addon"]: one.origin for one in descriptions}.values()
    elsewhere = (*HEADLINE, *DATA, "method.lambda", "replay_size")

    def is_methods(name: str) -> bool:
        return name not in elsewhere and not any(origin.is_addons(name) for origin in origins)

    name_what_varies(descriptions, is_methods)
    drawing = [one for one in descriptions if one.shown["replay_size"] != "null"]  # some draw only for an add-on
    name_what_varies(drawing, lambda name: name == "replay_size")
    if len({one.method_lambda for one in descriptions if not one.tuned}) > 1:
        for one in descriptions:
            if "method.lambda" in one.shown:
                one.named.append("method.lambda")


def name_unusual_effort(descriptions: list[Description]) -> None:
    """Name the epochs and the batch size wherever they are not the most common ones."""
    for name in EFFORT:
        having = [one for one in descriptions if one.has_given(name)]
        counts = Counter(one.shown[name] for one in having)
        for one in having:
            if one.shown[name] != counts.most_common(1)[0][0]:
                one.named.append(name)


def labels(runs: Sequence[Mapping[str, Any]], searches: Sequence[SearchRecord] = ()) -> dict[str, str]:
    """A distinct label for each condition. That of a search's winner says "tuned" in place of the chosen values."""
    names = {condition: description.label for condition, description in describe(runs, searches).items()}
    counts = Counter(names.values())
    return {
        condition: f"{name} condition={condition}" if counts[name] > 1 else name for condition, name in names.items()
    }
