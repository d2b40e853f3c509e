"""The table that ends a sweep: mean ± population deviation over the seeds of each condition."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from cl_sweeps.store.layout import Run
from cl_sweeps.store.result import (
    ANYTIME,
    FURTHER,
    MIN_ACCURACY,
    STABILITY_GAP,
    Score,
    explanation,
    main_scores,
    present,
    scope,
)
from cl_sweeps.store.summary import REPEATED, Summary, circumstances, readouts_differ, seeds_differ_in, summarise

LABEL_WIDTH = 16  # the least room for the labels, which fold
EDGES = 2  # of a table
PADDING = 3  # between two columns
READABLE_WIDTH = 90  # of the numbers. Beyond it, the further scores get a table of their own

Columns = dict[str, list[str]]  # the cells under each title


def spread(summary: Summary, score: Score) -> str:
    if (found := summary.spread(score)) is None:
        return "-"
    mean, deviation = found
    return f"{mean:.1f}" if deviation is None else f"{mean:.1f} ± {deviation:.1f}"


def count(summary: Summary) -> str:
    finished = f"{len(summary.results)}/{summary.planned}"
    return f"{finished}, {summary.failed} failed" if summary.failed else finished


def width_of(columns: Columns) -> int:
    return sum(max(map(len, [title, *cells])) + PADDING for title, cells in columns.items())


def fitting(columns: Columns, room: int) -> Iterator[Columns]:
    """The columns in order, in groups that each fit the room."""
    group: Columns = {}
    for title, cells in columns.items():
        if group and width_of(group | {title: cells}) > room:
            yield group
            group = {}
        group[title] = cells
    if group:
        yield group


class ClosingTable:
    """Columns that a narrow terminal has no room for go on in a second table, so that no number is cut."""

    def __init__(self, summaries: list[Summary]) -> None:
        self.summaries = summaries
        self.results = [result for summary in summaries for result in summary.results]
        main = main_scores(self.results)
        further = present([*FURTHER, ANYTIME, MIN_ACCURACY, STABILITY_GAP], self.results)
        self.scores = [*main, *further]
        self.main = {"runs": [count(summary) for summary in summaries], **self.columns(main)}
        if readouts_differ(self.results):
            self.main["readout"] = [one.results[0]["readout"] if one.results else "-" for one in summaries]
        self.further = self.columns(further)

    def columns(self, scores: list[Score]) -> Columns:
        return {score.title: [spread(summary, score) for summary in self.summaries] for score in scores}

    def tables(self, width: int) -> list[Columns]:
        together, room = self.main | self.further, width - LABEL_WIDTH - EDGES
        if width_of(together) <= min(room, READABLE_WIDTH):
            return [together]
        return [*fitting(self.main, room), *fitting(self.further, room)]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for columns in self.tables(options.max_width):
            table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
            table.add_column("condition", overflow="fold")
            for title in columns:
                table.add_column(title, justify="right", no_wrap=True)
            for summary, *cells in zip(self.summaries, *columns.values(), strict=True):
                table.add_row(Text(summary.label), *map(Text, cells))
            yield table
        yield Text("percent; mean ± population deviation over seeds")
        repeated = any(summary.repeats(score) for summary in self.summaries for score in self.scores)
        yield from map(
            Text, filter(None, (explanation(self.scores), scope(self.results), REPEATED if repeated else ""))
        )
        for summary in self.summaries:
            if differences := seeds_differ_in(circumstances(summary.results)):
                yield Text(f"The seeds of {summary.label} differ in {differences}.")


def closing_table(runs: dict[Run, str]) -> ClosingTable:
    """`runs` maps each run to the label of its condition."""
    return ClosingTable(summarise(runs))
