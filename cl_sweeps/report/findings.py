"""What a report opens with: its conclusion in words, and the paper's table."""

import json
from collections.abc import Mapping, Sequence

from cl_sweeps.report.conclusion import Conclusion
from cl_sweeps.report.contests import make_contests
from cl_sweeps.report.formats import Table
from cl_sweeps.report.options import Options
from cl_sweeps.report.paper import paper_table
from cl_sweeps.report.printed import CONCLUSION
from cl_sweeps.report.sections import Section
from cl_sweeps.store.layout import FORMAT


class Findings:
    def __init__(self, sections: list[Section], options: Options, tables: Sequence[Mapping[str, Table]]) -> None:
        """`tables` has those of each section."""
        by_name = {section.name: found for section, found in zip(sections, tables, strict=True)}
        contests = [contest for section in sections for contest in make_contests(section)]
        self.paragraphs = {
            contest: Conclusion(contest, options, by_name[contest.section.name]).paragraph() for contest in contests
        }
        self.conclusion: dict[str, list[str]] = {section.name: [] for section in sections}
        for contest, paragraph in self.paragraphs.items():
            self.conclusion[contest.section.name].append(paragraph)
        table = paper_table(contests, options)
        self.tables = [table] if table else []

    def files(self) -> dict[str, bytes]:
        """The conclusion, for the end of a sweep to print without reading a run."""
        paragraphs = [
            {"conditions": [one.id for one in contest.entrants], "text": text}
            for contest, text in self.paragraphs.items()
        ]
        return {CONCLUSION: json.dumps({"format": FORMAT, "paragraphs": paragraphs}, indent=1).encode()}
