"""The stacked headings of the paper's table, in which neighbours that agree share a cell."""

from itertools import groupby

from cl_sweeps.report.formats import Table


def stacked_headings(table: Table) -> tuple[list[list[tuple[str, int]]], list[str]]:
    """For all columns but the first: the upper lines, as each cell's text and width, and the texts of the last line."""
    _, *names = table.columns
    used = [level for level in zip(*(table.headings[name].levels for name in names), strict=True) if any(level)]
    headings = list(zip(*used, strict=True))
    upper = [
        [(levels[-1], len(list(group))) for levels, group in groupby(heading[:depth] for heading in headings)]
        for depth in range(1, len(used))
    ]
    return upper, list(used[-1])
