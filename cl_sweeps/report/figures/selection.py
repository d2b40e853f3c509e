"""Which conditions a figure shows, when it has no room for all."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, zip_longest
from statistics import fmean

from cl_sweeps.report.conditions import BASELINES, Condition, deciding_score, group_by
from cl_sweeps.report.options import Options
from cl_sweeps.report.pairs import against_base_methods, baseline_pairs
from cl_sweeps.report.sections import Section
from cl_sweeps.store.result import VALIDATION, Score

MAX_LINES = 10
MAX_PANELS = 9


def is_bound(condition: Condition) -> bool:
    """Whether it is of a method that every other is read against."""
    return condition.method in BASELINES or condition.is_upper_bound


def mean_score(condition: Condition, score: Score) -> float:
    return fmean(condition.scores(score).values())


def merit(condition: Condition) -> float:
    """What decides whether it is drawn: its validation accuracy if it has one, and else its test accuracy."""
    return mean_score(condition, deciding_score([condition]))


def in_turns(conditions: Sequence[Condition]) -> list[Condition]:
    """Each method's most accurate condition, then each one's second, and so on."""
    ranked = group_by(sorted(conditions, key=merit, reverse=True), lambda condition: condition.method)
    return [condition for condition in chain.from_iterable(zip_longest(*ranked.values())) if condition]


class Selection:
    def __init__(self, section: Section, options: Options) -> None:
        self.section, self.baseline = section, options.baseline

    @cached_property
    def references(self) -> dict[Condition, Condition]:
        """What the tables compare each condition with; of several, the most accurate."""
        pairs = baseline_pairs(self.section, self.baseline) if self.baseline else against_base_methods(self.section)
        return dict(sorted(pairs, key=lambda pair: merit(pair[1])))

    def is_chosen_baseline(self, condition: Condition) -> bool:
        return self.baseline is not None and condition.matches(self.baseline)

    def baselines(self, conditions: Sequence[Condition]) -> list[Condition]:
        """One condition of each method that is a baseline, the user's choice first."""
        chosen = filter(self.is_chosen_baseline, conditions)
        bounds = filter(is_bound, conditions)
        methods = group_by([*in_turns(list(chosen)), *in_turns(list(bounds))], lambda condition: condition.method)
        return [ranked[0] for ranked in methods.values()]

    def most_telling(self, conditions: Sequence[Condition], count: int) -> list[Condition]:
        """The baselines, then the others in turns, each only together with its reference; in their first order."""
        if len(conditions) <= count:
            return list(conditions)
        candidates = set(conditions)
        chosen = set(self.baselines(conditions)[:count])
        for condition in in_turns(conditions):
            reference = condition if is_bound(condition) else self.references.get(condition, condition)
            together = chosen | ({condition, reference} & candidates)
            if len(together) <= count:
                chosen = together
        return [condition for condition in conditions if condition in chosen]

    def note(self, shown: int, total: int, things: str = "conditions") -> str:
        """For the figure itself, whose file is passed on without its caption."""
        return "" if shown == total else f"{shown} of {total} {things} are shown."

    def sentences(self, shown: int, total: int) -> str:
        """For a caption."""
        if shown == total:
            return ""
        validated = [bool(condition.scores(VALIDATION)) for condition in self.section.finished]
        if self.section.split == "validation" or all(validated):
            basis = "validation accuracy"
        else:
            where = " where they have no validation score" if any(validated) else ""
            basis = f"test accuracy{where}, which flatters them"
        return (
            f" Showing {shown} of {total}; choose others with --only."
            f" Baselines are kept, and the rest were picked by their {basis}."
        )
