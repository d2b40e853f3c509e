"""What the page says above and below a table's columns."""

from dataclasses import dataclass

from cl_sweeps.report.conditions import group_by
from cl_sweeps.report.formats import Table
from cl_sweeps.report.headings import stacked_headings
from cl_sweeps.report.scores import HIGHER, LOWER, Meaning, meaning

ARROWS = {HIGHER: "↑", LOWER: "↓", "": ""}


@dataclass
class Column:
    name: str
    text: str  # of its heading
    numeric: bool
    meaning: Meaning | None

    @property
    def arrow(self) -> str:
        return ARROWS[self.meaning.direction] if self.meaning else ""


class Columns:
    def __init__(self, table: Table) -> None:
        self.all = [Column(name, name, numeric, meaning(name)) for name, numeric in table.columns.items()]
        self.stacked = bool(table.headings)
        self.upper_lines: list[list[tuple[str, int]]] = []
        if self.stacked:
            self.upper_lines, texts = stacked_headings(table)
            for column, text in zip(self.all[1:], texts, strict=True):
                column.meaning = table.headings[column.name].meaning
                column.text = text.removesuffix(f" {column.arrow}")

    def definitions(self) -> dict[str, Column]:
        """By the term that is defined. Columns of one meaning, such as those of the domains, share a definition."""
        found = {}
        for shared, columns in group_by(self.all, lambda column: column.meaning).items():
            first, last = columns[0], columns[-1]
            if shared and self.stacked:
                found[shared.name] = first
            elif shared:
                found[first.name if first is last else f"{first.name} … {last.name}"] = first
        return found
