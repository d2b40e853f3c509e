"""Which conditions may be ranked together: those with the same protocol, network, buffer and length of training."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from cl_sweeps.config.origin import ABSENT
from cl_sweeps.report.conditions import Condition, group_by, level_order, titled
from cl_sweeps.report.sections import Section
from cl_sweeps.settings import UNUSED
from cl_sweeps.store.labels import EFFORT, PROTOCOL, TUNED, assignment

TERMS = (*PROTOCOL, "validation_images", "updates_per_batch")  # these are the same throughout a contest
ONLY_MEASURED = ("eval_steps", "eval_images")  # these change no weight
BUDGET = ("buffer", *EFFORT)  # a method may have no use for one of these, and then meets the others at every value

Terms = dict[str, str]


@dataclass(eq=False)
class Contest:
    """One column of the paper's table, and one paragraph of the conclusion."""

    section: Section
    terms: Terms
    entrants: list[Condition] = field(default_factory=list)  # in the section's order, finished or not
    words: list[str] = field(default_factory=list)  # what a reader must be told beside its benchmark and buffer
    details: dict[Condition, list[str]] = field(default_factory=dict)  # what each entrant's title must say

    @property
    def finished(self) -> list[Condition]:
        return [one for one in self.entrants if one.done]

    @property
    def buffer(self) -> str | None:
        return self.terms.get("buffer")

    def admits(self, terms: Terms) -> bool:
        """Whether they agree wherever both have a value."""
        return all(self.terms.get(key, value) == value for key, value in terms.items())

    def title(self, one: Condition, *, say_tuned: bool) -> str:
        words = self.details[one]
        return titled(one.name, [*words, one.tuning] if one.tuning and (say_tuned or one.tuning != TUNED) else words)

    def own_effort(self, one: Condition) -> dict[str, str]:
        """Where its preset or its search makes it train otherwise than the terms say, or else than the others do."""
        keys = [*EFFORT, "memory_epochs", *(key for key in one.tuned if key.startswith(TERMS))]

        def differs(key: str) -> bool:
            if key in self.terms:
                return one.shown[key] != self.terms[key]
            return any(setting(other, key) != one.shown[key] for other in self.finished)

        return {key: one.shown[key] for key in keys if key in one.shown and differs(key)}

    @cached_property
    def not_for_all(self) -> set[str]:
        """The terms, as words, that some of its finished entrants do not keep to."""
        keys = {key for one in self.finished for key in self.own_effort(one)}
        return {assignment(key, value) for key, value in self.terms.items() if key in keys}


def qualified(words: list[str], contests: list[Contest]) -> list[str]:
    """These words, fit to be said of all the entrants. The exceptions have a sentence of their own."""
    return [f"{word} unless noted" if any(word in one.not_for_all for one in contests) else word for word in words]


def is_mixed(conditions: list[Condition]) -> bool:
    """Whether some were tuned, and some of their rivals were not."""
    return any(one.tuning for one in conditions) and not all(one.search or one.is_upper_bound for one in conditions)


def setting(one: Condition, key: str) -> str:
    return one.value(key) if key in one.shown or key in UNUSED else ABSENT


def values_of(conditions: list[Condition], key: str) -> set[str]:
    return {one.shown[key] for one in conditions if key in one.shown}


def terms_of(conditions: list[Condition]) -> dict[Condition, Terms]:
    keys = {key for one in conditions for key in one.shown if key.startswith(TERMS) and key not in ONLY_MEASURED}
    keys -= {key for one in conditions for key in one.tuned}
    given = {key for one in conditions for key in one.origin.departures}
    # A setting that is newer than some runs does not part them from the rest, unless it was given or it varies.
    keys = {key for key in keys if key in given or key in UNUSED or len(values_of(conditions, key)) > 1}
    found = {one: {key: setting(one, key) for key in sorted(keys)} for one in conditions}
    for key in BUDGET:
        having = [one for one in conditions if one.shown.get(key, "null") != "null" and key not in one.tuned]
        for one in having:
            found[one][key] = one.shown[key]
        if key in EFFORT:
            for one, value in usual_efforts(having, key).items():
                found[one][key] = value
    return found


def usual_efforts(conditions: list[Condition], key: str) -> dict[Condition, str]:
    """A preset with its own epochs or batch size meets the others at theirs, unless its method was run there too."""
    at_preset = [one for one in conditions if key not in one.origin.departures]
    if not at_preset:
        return {}
    usual = Counter(one.shown[key] for one in at_preset).most_common(1)[0][0]
    asked_for = {one.shown[key] for one in conditions if key in one.origin.departures}
    run_there = {one.method for one in conditions if one.shown[key] == usual}
    return {one: usual for one in at_preset if one.method not in run_there and one.shown[key] not in asked_for}


def stands_for(winner: Condition, other: Condition) -> bool:
    """Whether `other` is the same method, with other values of what the search chose."""
    if other.search or other.method != winner.method:
        return False
    ignored = {*winner.tuned, *other.tuned, "code"}
    keys = (winner.shown.keys() | other.shown.keys()) - ignored
    return all(setting(winner, key) == setting(other, key) for key in keys)


def make_contests(section: Section) -> list[Contest]:
    """Those with a run that has finished or failed, from the smallest buffer up."""
    terms = terms_of(section.conditions)
    winners = [one for one in section.finished if one.search]
    entrants = [one for one in section.conditions if not any(stands_for(winner, one) for winner in winners)]
    contests: list[Contest] = []
    for one in sorted(entrants, key=lambda one: [key not in terms[one] for key in BUDGET]):
        joined = [contest for contest in contests if contest.admits(terms[one])]
        if not joined:
            joined = [Contest(section, {})]
            contests += joined
        for contest in joined:
            contest.terms |= terms[one]
            contest.entrants.append(one)
    places = {one: place for place, one in enumerate(section.conditions)}
    for contest in contests:
        contest.entrants.sort(key=places.__getitem__)
    contests = [contest for contest in contests if any(one.done or one.has_failed_seeds for one in contest.entrants)]
    name_terms(contests)
    name_entrants(contests)
    return sorted(contests, key=reading_order)


def reading_order(contest: Contest) -> tuple[object, ...]:
    words = [word.partition("=") for word in contest.words]
    return [(key, level_order(value)) for key, _, value in words], level_order(contest.buffer or "null")


def shared_departures(contests: list[Contest]) -> Terms:
    """The settings that were given to every entrant alike."""
    entrants = [one for contest in contests for one in contest.entrants]
    keys = dict.fromkeys(key for one in entrants for key in one.keys if key in one.origin.departures)
    values = {key: {setting(one, key) for one in entrants} for key in keys}
    return {key: found.pop() for key, found in values.items() if len(found) == 1}


def name_terms(contests: list[Contest]) -> None:
    """A term is named if it was given, or if it tells the section's contests apart."""
    values = group_by({item for contest in contests for item in contest.terms.items()}, lambda item: item[0])
    varying = {key for key, found in values.items() if len(found) > 1}
    shared = shared_departures(contests)
    for contest in contests:
        labelled = {key for one in contest.entrants for key in one.keys}
        given = {key for one in contest.entrants for key in one.origin.departures if key not in one.tuned}
        named = (given | varying.intersection([*labelled, *EFFORT])) - {"buffer"}
        details = {key: value for key, value in contest.section.details.items() if key != "split"}
        terms = details | {key: value for key, value in contest.terms.items() if key in named} | shared
        contest.words = [assignment(key, value) for key, value in terms.items()]


def name_entrants(contests: list[Contest]) -> None:
    """An entrant's title has its departures from its preset, and whatever else tells it from those of its method.

    That leaves out what presets tune to the buffer, so that one row of the table holds a method at every buffer.
    """
    telling: dict[str, set[str]] = {}
    for contest in contests:
        for method, alike in group_by(contest.entrants, lambda one: one.method).items():
            departures = {key for one in alike for key in one.origin.departures}
            for key in {key for one in alike for key in one.keys} - departures:
                if len({setting(one, key) for one in alike if key not in one.tuned}) > 1:
                    telling.setdefault(method, set()).add(key)
    shared = shared_departures(contests)
    for contest in contests:
        for one in contest.entrants:
            named = {*one.origin.departures, *telling.get(one.method, ()), "code"}
            keys = [key for key in one.keys if key in named and key not in contest.terms and key not in shared]
            contest.details[one] = [assignment(key, setting(one, key)) for key in keys]
        counts = Counter(contest.title(one, say_tuned=True) for one in contest.entrants)
        for one in [one for one in contest.entrants if counts[contest.title(one, say_tuned=True)] > 1]:
            contest.details[one].append(f"condition={one.id}")
