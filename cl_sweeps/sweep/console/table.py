"""The table that ends a sweep: mean ± population deviation over the seeds of each condition."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from cl_sweeps.store.layout import Run
from cl_sweeps.store.result import Score, explanation, shown_scores
from cl_sweeps.store.summary import Summary, circumstances, readouts_differ, seeds_differ_in, summarise

LABEL_WIDTH = 16  # the least room for the labels, which fold
PADDING = 3  # between two columns

Columns = dict[str, list[str]]  # the cells under each title


def spread(summary: Summary, score: Score) -> str:
    if (found := summary.spread(score)) is None:
        return "-"
    mean, deviation = found
    return f"{mean:.1f}" if deviation is None else f"{mean:.1f} ± {deviation:.1f}"


def count(summary: Summary) -> str:
    finished = f"{len(summary.results)}/{summary.planned}"
    return f"{finished}, {summary.failed} failed" if summary.failed else finished


def fitting(columns: Columns, room: int) -> Iterator[Columns]:
    """The columns in order, in groups that each fit the room."""
    group: Columns = {}
    used = 0
    for title, cells in columns.items():
        width = max(map(len, [title, *cells])) + PADDING
        if group and used + width > room:
            yield group
            group, used = {}, 0
        group[title] = cells
        used += width
    yield group


class ClosingTable:
    """Columns that a narrow terminal has no room for go on in a second table, so that no number is cut."""

    def __init__(self, summaries: list[Summary]) -> None:
        self.summaries = summaries
        results = [result for summary in summaries for result in summary.results]
        self.scores = shown_scores(results)
        self.columns = {"runs": [count(summary) for summary in summaries]}
        for score in self.scores:
            self.columns[score.title] = [spread(summary, score) for summary in summaries]
        if readouts_differ(results):
            self.columns["readout"] = [one.results[0]["readout"] if one.results else "-" for one in summaries]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for columns in fitting(self.columns, options.max_width - LABEL_WIDTH - 2):  # the table has two edges
            table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
            table.add_column("condition", overflow="fold")
            for title in columns:
                table.add_column(title, justify="right", no_wrap=True)
            for summary, *cells in zip(self.summaries, *columns.values(), strict=True):
                table.add_row(Text(summary.label), *map(Text, cells))
            yield table
        yield Text("percent; mean ± population deviation over seeds")
        if notes := explanation(self.scores):
            yield Text(notes)
        for summary in self.summaries:
            if differences := seeds_differ_in(circumstances(summary.results)):
                yield Text(f"The seeds of {summary.label} differ in {differences}.")


def closing_table(runs: dict[Run, str]) -> ClosingTable:
    """`runs` maps each run to the label of its condition."""
    return ClosingTable(summarise(runs))
