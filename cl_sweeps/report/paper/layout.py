"""The columns and entries of the paper's table, and their names."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from cl_sweeps.report.choices import CHOICES, Choices
from cl_sweeps.report.conditions import Condition, group_by
from cl_sweeps.report.contests import Contest, is_mixed
from cl_sweeps.report.names import benchmark_name
from cl_sweeps.report.options import Options
from cl_sweeps.report.ranking import Ranking
from cl_sweeps.report.scores import BY_TITLE
from cl_sweeps.report.wording import joined
from cl_sweeps.store.result import Score

log = logging.getLogger(__name__)

T = TypeVar("T")


def picked(items: list[T], wanted: list[str], name: Callable[[T], str | None]) -> list[T]:
    """Those with the wanted names, in that order, then those with no name. All of them, if none is wanted."""
    groups = group_by(items, name)
    return [item for one in dict.fromkeys([*wanted, None]) for item in groups.get(one, [])] if wanted else items


def chosen(contests: list[Contest], choices: Choices) -> list[Contest]:
    """The contests and the finished entrants that the user has asked for."""
    buffers = list(map(str, choices.buffers))
    there = {name for contest in contests for name in (contest.buffer, contest.section.benchmark)}
    there |= {one.method for contest in contests for one in contest.finished}
    if absent := [name for name in (*choices.methods, *choices.benchmarks, *buffers) if name not in there]:
        log.warning("%s lists %s, of which this report has no finished run.", CHOICES, joined(absent))
    contests = picked(contests, buffers, lambda contest: contest.buffer)
    contests = picked(contests, choices.benchmarks, lambda contest: contest.section.benchmark)
    entrants = {contest: picked(contest.finished, choices.methods, lambda one: one.method) for contest in contests}
    return [replace(contest, entrants=kept) for contest, kept in entrants.items() if kept]


def shared_words(contests: list[Contest]) -> list[str]:
    return [word for word in contests[0].words if all(word in contest.words for contest in contests)]


@dataclass
class Column:
    contest: Contest
    score: Score
    ranking: Ranking


class Layout:
    def __init__(self, contests: list[Contest], options: Options) -> None:
        self.options, self.choices = options, options.choices
        contests = chosen(contests, self.choices)
        # A heading has only the words that tell a benchmark's columns apart. The caption has the rest.
        benchmarks = group_by(contests, lambda contest: contest.section.benchmark)
        self.in_caption = {benchmark: shared_words(found) for benchmark, found in benchmarks.items()}
        scores = [BY_TITLE[title] for title in dict.fromkeys(self.choices.columns)]
        self.columns = [
            Column(contest, score, ranking)
            for group in group_by(contests, self.benchmark).values()
            for contest in group
            for score in scores
            if (ranking := Ranking(contest.entrants, score, contest.section.split)).means
        ]
        self.scores = [score for score in scores if any(column.score == score for column in self.columns)]
        if contests and not self.columns:
            log.warning("There is no paper's table: no run has the columns that %s lists.", CHOICES)
        self.contests = list(dict.fromkeys(column.contest for column in self.columns))
        self.entries = [(contest, one) for contest in self.contests for one in contest.entrants]
        self.mixed = is_mixed([one for _, one in self.entries])

    def renamed(self, printed: str) -> str:
        return self.choices.names.get(printed, printed)

    def title(self, contest: Contest, one: Condition) -> str:
        return self.renamed(contest.title(one, say_tuned=self.mixed))

    def benchmark(self, contest: Contest) -> str:
        words = [word for word in contest.words if word not in self.in_caption[contest.section.benchmark]]
        return self.renamed(", ".join([benchmark_name(contest.section.benchmark, self.choices.names), *words]))

    def place(self, contest: Contest) -> list[str]:
        return [self.benchmark(contest), self.renamed(f"Buffer {contest.buffer}") if contest.buffer else ""]

    def where(self, contest: Contest, one: Condition) -> str:
        """A row's title, and if there are several contests, which of them is meant."""
        levels = zip(self.place(contest), *map(self.place, self.contests), strict=True)
        words = ", ".join(level[0] for level in levels if level[0] and len(set(level)) > 1)
        return f"{self.title(contest, one)} under “{words}”" if words else self.title(contest, one)
