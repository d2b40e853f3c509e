"""The paper's table: a row for each method, and a column for each benchmark, buffer and score."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import starmap
from typing import TypeVar

from cl_sweeps.report.choices import CHOICES, Choices
from cl_sweeps.report.conditions import Condition, group_by
from cl_sweeps.report.contests import Contest, is_mixed
from cl_sweeps.report.formats import Heading, Numbers, Row, Table, spread, written
from cl_sweeps.report.names import benchmark_name
from cl_sweeps.report.options import Options
from cl_sweeps.report.ranking import Ranking
from cl_sweeps.report.scores import BY_TITLE, LOWER, NLL, SCORES
from cl_sweeps.report.statistics import ALPHA
from cl_sweeps.report.wording import counted, joined, own_terms, tuning_sentence
from cl_sweeps.store.result import MIN_ACCURACY, VALIDATION, Score, scope

log = logging.getLogger(__name__)

WORSE = "†"
MAX_EXCEPTIONS = 4  # to the usual number of seeds, that a caption names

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


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


@dataclass
class Column:
    contest: Contest
    score: Score
    ranking: Ranking


class PaperTable:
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

    def headings(self) -> dict[str, Heading]:
        """For each column, under a name of its own. The caption names a benchmark or a score that all share."""
        several_benchmarks = len(set(map(self.benchmark, self.contests))) > 1
        found: dict[str, Heading] = {}
        for column in self.columns:
            levels = self.place(column.contest)
            if len(self.scores) > 1 or len(self.contests) == 1:
                levels.append(self.score_name(column.score))
            name = ", ".join(filter(None, levels if several_benchmarks else levels[1:])) or levels[0]
            found[f"{name} ({len(found) + 1})" if name in found else name] = Heading(levels, SCORES[column.score])
        return found

    def score_name(self, score: Score) -> str:
        name = self.choices.names.get(score.title, score.title if score == MIN_ACCURACY else capitalised(score.title))
        return f"{name} {'↓' if SCORES[score].direction == LOWER else '↑'}"

    def cell(self, column: Column, one: Condition) -> Numbers | None:
        """Means that print alike are all in bold, unless a test tells them apart."""
        ranking, spec = column.ranking, f".{self.choices.decimals + (column.score == NLL)}f"
        values = list(ranking.scores.get(one, {}).values())
        cell = spread(values[:1] if one.repeats(values) else values, sample=self.options.sample, spec=spec)
        if cell is None:
            return None
        worse = ranking.is_worse(one)
        ranked = len(ranking.order) > 1 and not one.is_upper_bound
        mean = written(ranking.means[one], spec)
        best = ranked and not worse and mean == written(ranking.means[ranking.order[0]], spec)
        p = ranking.gaps[one].adjusted if one in ranking.gaps else None
        more = {" n": len(values), " best": int(best), " p against best": p}
        return Numbers(cell.text, cell.values | more, bold=best, mark=WORSE if worse else "", anchor=one.id)

    def rows(self, names: list[str]) -> list[Row]:
        """In the order that the user gave, or else with the baselines first and the upper bound last."""

        def order(entry: tuple[Contest, Condition]) -> tuple[object, ...]:
            one = entry[1]
            if self.choices.methods:
                return (self.choices.methods.index(one.method),)
            return one.is_upper_bound, one.method_order

        def key(contest: Contest, one: Condition) -> tuple[str, str]:
            return one.method, contest.title(one, say_tuned=self.mixed)

        rows: dict[tuple[str, str], Row] = {
            key(*entry): {"Method": self.title(*entry), **dict.fromkeys(names)}
            for entry in sorted(self.entries, key=order)
        }
        for name, column in zip(names, self.columns, strict=True):
            for one in column.contest.entrants:
                rows[key(column.contest, one)][name] = self.cell(column, one)
        return [row for row in rows.values() if any(row[name] for name in names)]

    def table(self) -> Table:
        if not self.columns:
            return Table("table", "", "", [])
        headings = self.headings()
        rows = self.rows(list(headings))
        title = self.choices.caption.strip().removesuffix(".") if self.choices.caption else self.subject()
        gaps = "A dash stands for no result." if any(None in row.values() for row in rows) else ""
        caption = " ".join(filter(None, [self.seeds(), *self.marks(), gaps, *self.tuning(), *self.notes()]))
        return Table("table", title, caption, rows, label=self.choices.label, headings=headings)

    def subject(self) -> str:
        """As in "Test accuracy and forgetting (%) on Split CIFAR-10"."""
        names = [SCORES[score].name for score in self.scores]
        on_split = [place for place, score in enumerate(self.scores) if score.path[0] != VALIDATION.path[0]]
        if on_split:
            names[on_split[0]] = f"{self.contests[0].section.split} {names[on_split[0]]}"
        unit = "" if NLL in self.scores else " (%)"
        benchmarks = set(map(self.benchmark, self.contests))
        return f"{capitalised(joined(names))}{unit}" + (f" on {benchmarks.pop()}" if len(benchmarks) == 1 else "")

    def where(self, contest: Contest, one: Condition) -> str:
        """A row's title, and if there are several contests, which of them is meant."""
        levels = zip(self.place(contest), *map(self.place, self.contests), strict=True)
        words = ", ".join(level[0] for level in levels if level[0] and len(set(level)) > 1)
        return f"{self.title(contest, one)} under “{words}”" if words else self.title(contest, one)

    def seeds(self) -> str:
        counts = Counter(len(one.done) for _, one in self.entries)
        usual = counts.most_common(1)[0][0]
        if counts.keys() == {1}:
            return "One seed each, so there is no deviation and no test."
        exceptions = [(contest, one) for contest, one in self.entries if len(one.done) != usual]
        if len(exceptions) > MAX_EXCEPTIONS:
            seeds = f"{min(counts)} to {max(counts)} seeds"
        else:
            groups = group_by(exceptions, lambda entry: len(entry[1].done))
            named = "; ".join(f"{count} for {joined(starmap(self.where, found))}" for count, found in groups.items())
            seeds = counted(usual, "seed") + (f" ({named})" if named else "")
        return f"Mean ± {'sample' if self.options.sample else 'population'} standard deviation over {seeds}."

    def marks(self) -> Iterator[str]:
        rankings = [column.ranking for column in self.columns]
        if any(len(ranking.order) > 1 for ranking in rankings):
            yield "The best of each column is in bold."
        if any(ranking.tested for ranking in rankings):
            yield (
                f"{WORSE} marks those significantly worse than it (two-sided t-test paired by seed, p < {ALPHA} "
                "after Bonferroni's correction for the number of its rivals)."
            )
        if obstacles := [ranking.obstacle for ranking in rankings if ranking.obstacle]:
            yield f"Columns whose rows differ in {joined(obstacles)} are not ranked."
        if bounds := [self.title(contest, one) for contest, one in self.entries if one.is_upper_bound]:
            yield f"The upper bound, {joined(bounds)}, is not ranked."

    def tuning(self) -> Iterator[str]:
        """A row's budget may differ between its columns, which are then named."""
        titles: dict[Condition, str] = {}
        for title, entries in group_by(self.entries, lambda entry: self.title(*entry)).items():
            alike = len({one.search and one.search.budget for _, one in entries}) == 1
            titles |= {one: title if alike else self.where(contest, one) for contest, one in entries}
        yield tuning_sentence(titles)
        winners = {one: one.search for one in titles if one.search and one.tuned}
        if winners and len(self.contests) > 1:
            yield "Each benchmark and buffer was tuned separately."
        if any(search.stops for search in winners.values()):
            yield "Weak trials were stopped early."
        if winners and not any(one.values().keys() & set(search.seeds) for one, search in winners.items()):
            yield "The winners were retrained on fresh seeds."

    def notes(self) -> Iterator[str]:
        if everywhere := shared_words(self.contests):
            yield f"Throughout, {', '.join(everywhere)}."
        for benchmark in dict.fromkeys(contest.section.benchmark for contest in self.contests):
            if words := [word for word in self.in_caption[benchmark] if word not in everywhere]:
                yield f"On {benchmark_name(benchmark, self.choices.names)}, {', '.join(words)}."
        entries = [(contest, one, self.title(contest, one)) for contest, one in self.entries]
        yield from own_terms([entry for entry in entries if not entry[1].is_upper_bound])
        if failed := [title for _, one, title in entries if any(record.status == "failed" for record in one.records)]:
            yield f"Failed seeds are left out for {joined(failed)}."
        if fixed := [title for _, one, title in entries if one.repeats(one.scores(self.scores[0]).values())]:
            yield f"Every seed gave the same result for {joined(fixed)}."
        yield scope([result for _, one in self.entries for result in one.results])
