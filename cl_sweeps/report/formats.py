"""A table, and its text as Markdown and CSV. Whatever a cell holds stays text in each."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Self

import numpy as np

from cl_sweeps.report.scores import Meaning

EMPTY = "–"


@dataclass(frozen=True)
class Numbers:
    """A cell of numbers: `text` for reading, and `values` at full precision, by the suffix of their CSV column."""

    text: str
    values: dict[str, float | None]
    bold: bool = False
    mark: str = ""  # a superscript after the text
    anchor: str = ""  # the id of its condition, where its row has several


@dataclass(frozen=True)
class Link:
    text: str
    anchor: str


Cell = str | int | Numbers | Link | None
Row = dict[str, Cell]


def number(value: float | None, spec: str = ".1f") -> Numbers | None:
    return None if value is None else Numbers(written(value, spec), {"": value})


def written(value: float, spec: str) -> str:
    return re.sub("^-", "−", format(value, spec.replace(".", "z.")))


def spread(values: Iterable[float], *, sample: bool = False, spec: str = ".1f") -> Numbers | None:
    """Mean ± deviation. One value has no deviation."""
    if not (found := list(values)):
        return None
    mean = fmean(found)
    deviation = float(np.std(found, ddof=int(sample))) if len(found) > 1 else None
    text = written(mean, spec) + ("" if deviation is None else f" ± {written(deviation, spec.lstrip('+'))}")
    return Numbers(text, {"": mean, " sample deviation" if sample else " population deviation": deviation})


def text_of(cell: Cell) -> str:
    if isinstance(cell, Numbers):
        return cell.text + cell.mark
    return EMPTY if cell is None else cell.text if isinstance(cell, Link) else str(cell)


@dataclass(frozen=True)
class Heading:
    """What stands above a column of the paper's table."""

    levels: list[str]  # from the top down. Neighbours that agree so far share a cell
    meaning: Meaning


@dataclass(frozen=True)
class ColumnNote:
    """A sentence of a caption that is about one column, and is left out with it."""

    column: str
    text: str


Sentence = str | ColumnNote


@dataclass
class Table:
    """Rows share their keys, which are the columns. A column with nothing in it is left out."""

    name: str  # of its files
    title: str
    sentences: list[Sentence]  # of its caption
    rows: list[Row]
    label: str = ""  # for LaTeX's \ref
    headings: dict[str, Heading] = field(default_factory=dict)  # for all columns but the first, or for none

    @property
    def columns(self) -> dict[str, bool]:
        """Each column, and whether it holds numbers."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        filled = {name: [row[name] for row in self.rows if row.get(name) not in (None, "")] for name in names}
        return {name: isinstance(cells[0], Numbers | int) for name, cells in filled.items() if cells}

    @property
    def caption(self) -> str:
        columns = self.columns
        shown = (one for one in self.sentences if isinstance(one, str) or one.column in columns)
        return " ".join(filter(None, (one if isinstance(one, str) else one.text for one in shown)))

    def with_columns(self, names: list[str]) -> Self:
        return replace(self, rows=[{name: row.get(name) for name in names} for row in self.rows])

    def lines(self) -> list[list[str]]:
        """The header, then each row, as text."""
        columns = list(self.columns)
        return [columns, *([" ".join(text_of(row.get(name)).split()) for name in columns] for row in self.rows)]


def markdown_text(text: str) -> str:
    # An underscore between letters cannot start emphasis, and is left as it is.
    return re.sub(r"[\\`*\[\]<>&|$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def markdown(table: Table) -> str:
    def emphasised(cell: Cell, text: str) -> str:
        return f"**{text}**" if isinstance(cell, Numbers) and cell.bold else text

    columns = table.columns
    header, *lines = ([markdown_text(text) for text in line] for line in table.lines())
    rows = [
        [emphasised(row.get(name), text) for name, text in zip(columns, line, strict=True)]
        for row, line in zip(table.rows, lines, strict=True)
    ]
    rule = ["--:" if numeric else "---" for numeric in columns.values()]
    body = "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *rows))
    caption = f"{table.title}. {table.caption}" if table.label else table.caption  # a paper has no heading for it
    return f"{body}\n{markdown_text(caption)}\n"


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def comma_separated(table: Table) -> str:
    def fields(name: str, cell: Cell) -> dict[str, Any]:
        if cell is None:
            return {}
        if isinstance(cell, Numbers):
            return {f"{name}{suffix}": value for suffix, value in cell.values.items()}
        if isinstance(cell, Link):
            return {name: spreadsheet_text(cell.text), f"{name} id": spreadsheet_text(cell.anchor)}
        return {name: spreadsheet_text(cell) if isinstance(cell, str) else cell}

    columns = [[fields(name, row.get(name)) for row in table.rows] for name in table.columns]
    names = [(column, name) for column in columns for name in dict.fromkeys(name for cell in column for name in cell)]
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(spreadsheet_text(name) for _, name in names)
    writer.writerows([column[i].get(name) for column, name in names] for i in range(len(table.rows)))
    return file.getvalue()
