"""The columns and entries of the paper's table, and their names."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from cl_sweeps.report.choices import CHOICES, Choices
from cl_sweeps.report.conditions import Condition, group_by
from cl_sweeps.report.contests import Contest, is_mixed, qualified
from cl_sweeps.report.names import benchmark_name
from cl_sweeps.report.options import Options
from cl_sweeps.report.ranking import Ranking
from cl_sweeps.report.scores import BY_TITLE
from cl_sweeps.report.wording import Entry, joined
from cl_sweeps.store.result import Score

log = logging.getLogger(__name__)

T = TypeVar("T")


def picked(items: list[T], wanted: list[str], name: Callable[[T], str | None]) -> list[T]:
    """Those with the wanted names, in that order, then those with no name. All of them, if none is wanted."""
    groups = group_by(items, name)
    return [item for one in dict.fromkeys([*wanted, None]) for item in groups.get(one, [])] if wanted else items


def data_name(contest: Contest) -> str:
    return contest.entrants[0].shown["data"]


def chosen(contests: list[Contest], choices: Choices) -> list[Contest]:
    """The contests and the entrants that the user has asked for. A data file's name stands for a benchmark."""
    buffers = list(map(str, choices.buffers))
    there = {name for contest in contests for name in (contest.buffer, contest.section.benchmark, data_name(contest))}
    there |= {one.method for contest in contests for one in contest.finished}
    if absent := [name for name in (*choices.methods, *choices.benchmarks, *buffers) if name not in there]:
        log.warning("%s lists %s, of which this report has no finished run.", CHOICES, joined(absent))

    def benchmark(contest: Contest) -> str:
        return data_name(contest) if data_name(contest) in choices.benchmarks else contest.section.benchmark

    contests = picked(contests, buffers, lambda contest: contest.buffer)
    contests = picked(contests, choices.benchmarks, benchmark)
    entrants = {contest: picked(contest.entrants, choices.methods, lambda one: one.method) for contest in contests}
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
        kept = chosen(contests, self.choices)
        finished = [contest for contest in kept if contest.finished]
        # A heading has only the words that tell a benchmark's columns apart. The caption has the rest.
        self.by_benchmark = group_by(finished, lambda contest: contest.section.benchmark)
        self.in_caption = {benchmark: shared_words(found) for benchmark, found in self.by_benchmark.items()}
        scores = [BY_TITLE[title] for title in dict.fromkeys(self.choices.columns)]
        self.columns = [
            Column(contest, score, ranking)
            for group in group_by(finished, self.benchmark).values()
            for contest in group
            for score in scores
            if (ranking := Ranking(contest.finished, score, contest.section.split)).means
        ]
        self.scores = [score for score in scores if any(column.score == score for column in self.columns)]
        self.contests = list(dict.fromkeys(column.contest for column in self.columns))
        self.entries = [(contest, one) for contest in self.contests for one in contest.finished]
        self.without_result = [(contest, one) for contest in kept for one in contest.entrants if not one.done]
        self.mixed = is_mixed([one for contest in self.contests for one in contest.entrants])
        self.tested = any(column.ranking.tested for column in self.columns)
        if self.columns:
            self.warn_of_unused_names(contests, kept)
        elif any(contest.finished for contest in contests):
            what = "the columns" if finished else "the methods, benchmarks and buffers"
            log.warning("There is no paper's table: no run has %s that %s lists.", what, CHOICES)

    def warn_of_unused_names(self, contests: list[Contest], kept: list[Contest]) -> None:
        sections = {contest.section.name: contest.section for contest in contests}.values()
        methods = {one.method for section in sections for one in section.conditions}
        methods |= {part for method in methods for part in method.split("+")}
        named = {*methods, *BY_TITLE, *(section.benchmark for section in sections), *map(self.heading, kept)}
        for contest in contests:
            named |= {f"Buffer {contest.buffer}"}
            named |= {title for one in contest.entrants for title in self.usual_titles(contest, one)}
        if unused := [name for name in self.choices.names if name not in named]:
            kinds = "method, benchmark, score, row or heading"
            log.warning("%s has names for %s, but this report has no such %s.", CHOICES, joined(unused), kinds)
        if unused := [name for name in self.choices.colours if name not in methods]:
            log.warning("%s has colours for %s, but this report has no such method.", CHOICES, joined(unused))

    def renamed(self, printed: str) -> str:
        return self.choices.names.get(printed, printed)

    def usual_titles(self, contest: Contest, one: Condition) -> tuple[str, str]:
        """As this table would print it, and as one would that has untuned rows too."""
        return contest.title(one, say_tuned=self.mixed), contest.title(one, say_tuned=True)

    def title(self, contest: Contest, one: Condition) -> str:
        printed, in_full = self.usual_titles(contest, one)
        return self.choices.names.get(in_full) or self.renamed(printed)

    def heading(self, contest: Contest) -> str:
        benchmark = contest.section.benchmark
        words = [word for word in contest.words if word not in self.in_caption.get(benchmark, ())]
        words = qualified(words, self.by_benchmark.get(benchmark, []))
        return ", ".join([benchmark_name(benchmark, self.choices.names), *words])

    def benchmark(self, contest: Contest) -> str:
        return self.renamed(self.heading(contest))

    def place(self, contest: Contest) -> list[str]:
        return [self.benchmark(contest), self.renamed(f"Buffer {contest.buffer}") if contest.buffer else ""]

    def where(self, contest: Contest, one: Condition) -> str:
        """A row's title, and if there are several contests, which of them is meant."""
        levels = zip(self.place(contest), *map(self.place, self.contests), strict=True)
        words = ", ".join(level[0] for level in levels if level[0] and len(set(level)) > 1)
        return f"{self.title(contest, one)} under “{words}”" if words else self.title(contest, one)

    def told_apart(self, fact: Callable[[Contest, Condition], object]) -> list[Entry]:
        """The entries with their titles. Where a fact differs between the columns of a row, those are named too."""
        found: list[Entry] = []
        for title, entries in group_by(self.entries, lambda entry: self.title(*entry)).items():
            alike = all(fact(*entry) == fact(*entries[0]) for entry in entries)
            found += [(contest, one, title if alike else self.where(contest, one)) for contest, one in entries]
        return found
