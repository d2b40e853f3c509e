"""python -m cl_sweeps.reproduce.docs: write the tables of the README and docs/ from multirun/recorded/.

docs/contributing.md describes the markers.
"""

import argparse
import re
import shlex
import sys
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cl_sweeps.config.composer import Composer
from cl_sweeps.errors import SettingError, command
from cl_sweeps.files import atomic
from cl_sweeps.report.__main__ import add_options
from cl_sweeps.report.formats import Table, markdown
from cl_sweeps.report.options import Options
from cl_sweeps.report.records import Record, whole_records
from cl_sweeps.report.sections import make_sections
from cl_sweeps.report.tables import NAMES, Tables
from cl_sweeps.reproduce.studies import choose, rules
from cl_sweeps.reproduce.verdicts import NOT_RUN, judge
from cl_sweeps.store.layout import Store

START, END = "<!-- table: ", "<!-- end of table -->"
BLOCK = re.compile(rf"^{START}([^\n]*) -->\n(?:(?!{START}).*\n)*?{END}$", re.MULTILINE)


def marker_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("<!-- table:")
    parser.add_argument("kind", choices=["published", *NAMES])
    parser.add_argument("name", help="a study, for published; else recorded folders, with commas between")
    parser.add_argument("--scale", choices=rules().scales, default="full")
    parser.add_argument("--measured", action="store_true", help="leave out the rows that were not run")
    parser.add_argument("--columns", help="those to keep beside the condition, with commas between")
    add_options(parser)
    return parser


class Docs:
    def __init__(self, root: Path) -> None:
        self.root = root
        folders = sorted(root.glob("multirun/recorded/*/"))
        self.recorded = {folder.name: whole_records(Store(folder)) for folder in folders}

    @cached_property
    def composer(self) -> Composer:
        return Composer()

    def records(self, folders: list[str]) -> list[Record]:
        """A run that several folders hold counts once."""
        if missing := [name for name in folders if name not in self.recorded]:
            raise SettingError(f"multirun/recorded/{missing[0]} does not exist.")
        return list({record.run.name: record for name in folders for record in self.recorded[name]}.values())

    def tables(self, marker: argparse.Namespace) -> list[Table]:
        options = Options(marker.baseline, marker.only, marker.sample, marker.validation, marker.older)
        if marker.kind == "published":
            if options != Options():
                raise SettingError("A published table takes only --scale, --measured and --columns.")
            sections = make_sections(self.records(list(self.recorded)), Options(older=True))
            tables = [judge(study, marker.scale, sections, self.composer) for study in choose(marker.name)]
            left_out = NOT_RUN if marker.measured else None
            return [replace(table, rows=[row for row in table.rows if row["verdict"] != left_out]) for table in tables]
        sections = make_sections(self.records(marker.name.split(",")), options)
        return [Tables(section, options).one(marker.kind) for section in sections]

    def block(self, match: re.Match[str]) -> str:
        marker = marker_parser().parse_args(shlex.split(match[1]))
        tables = [table for table in self.tables(marker) if table.rows]
        if marker.columns and tables:
            kept = ["condition", *marker.columns.split(",")]
            if unknown := set(kept) - {name for table in tables for row in table.rows for name in row}:
                raise SettingError(f"The table “{match[1]}” has no column {min(unknown)}.")
            kept += [name for name in ("readout", "against readout") if name not in kept]  # empty unless rows differ
            tables = [table.with_columns(kept) for table in tables]
        body = "\n".join(map(markdown, tables)) or "No such runs are recorded.\n"
        return f"{START}{match[1]} -->\n\n{body}\n{END}"

    def stale(self) -> dict[Path, str]:
        """The new text of each page whose tables are not those of the records."""
        pages = {}
        for path in (*self.root.glob("README.md"), *sorted(self.root.glob("docs/*.md"))):
            text = path.read_text(encoding="utf-8")
            fresh, count = BLOCK.subn(self.block, text)
            if count != len(re.findall(f"^{START}", text, re.MULTILINE)):
                raise SettingError(f"{path} has a table marker without its line {END}.")
            if fresh != text:
                pages[path] = fresh
        return pages


@command
def main(root: Path) -> int:
    for path, text in Docs(root).stale().items():
        with atomic(path) as file:
            file.write(text.encode())
        print(f"Updated {path}")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path()))
