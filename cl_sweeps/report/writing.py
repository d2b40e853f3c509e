"""Assemble the report, and write its files."""

import logging
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cl_sweeps.errors import SettingError, python_command
from cl_sweeps.report.choices import read_choices
from cl_sweeps.report.figures import Figures
from cl_sweeps.report.findings import Findings
from cl_sweeps.report.folder import PAGE, code_state, replace_files, runs_state
from cl_sweeps.report.formats import Table, comma_separated, markdown
from cl_sweeps.report.latex import latex
from cl_sweeps.report.names import benchmark_name
from cl_sweeps.report.options import Options
from cl_sweeps.report.page.render import Part, render
from cl_sweeps.report.privacy import Mask, hide_private
from cl_sweeps.report.records import Reader
from cl_sweeps.report.sections import Section, make_sections
from cl_sweeps.report.tables import Tables
from cl_sweeps.store.format1 import is_format_1
from cl_sweeps.store.layout import Store
from cl_sweeps.store.versions import PresentCode

log = logging.getLogger(__name__)

MAX_ILLUSTRATED = 6  # sections with figures: those with the newest runs
NOT_CURRENT = "No finished run is of the present code, so those of the newest code are shown."
FORMATS = {"md": markdown, "tex": latex, "csv": comma_separated}


def newest(section: Section) -> str:
    return max((result["finished_at"] for result in section.results), default="")


def code_notes(section: Section, adopt: str) -> Iterator[str]:
    """Sentences on the section's runs of other code. `adopt` is the command that adopts those of release 0.1.0."""
    apart = [record for condition in section.apart for record in condition.records]
    if not section.current:
        yield NOT_CURRENT
    if apart:
        reasons = "; ".join(dict.fromkeys(section.apart.values()))
        yield f"Runs left out: {len(apart)} ({reasons}). --older uses them."
    records = [*apart, *(record for condition in section.conditions for record in condition.records)]
    if any(is_format_1(record.content) and record.run.has("run") for record in records):
        yield f"To make the runs of release 0.1.0 count for the present code: {adopt}"


def make_part(section: Section, options: Options, reader: Reader, *, illustrated: bool) -> Part:
    return Part(
        section,
        benchmark=benchmark_name(section.benchmark, options.choices.names),
        tables=Tables(section, options).all(),
        pictures=Figures(section, options, reader).all() if illustrated else None,
        code_notes=list(code_notes(section, "python -m cl_sweeps.store adopt STORE")),
    )


def table_files(folder: str, tables: Iterable[Table], notes: Sequence[str] = ()) -> dict[str, bytes]:
    """A table's file is passed on without the page, so its caption repeats the page's `notes`."""
    files: dict[str, bytes] = {}
    for table in tables:
        noted = replace(table, sentences=[*table.sentences, *notes])
        files |= {
            f"{folder}/{table.name}.{kind}": text(noted).encode(errors="replace") for kind, text in FORMATS.items()
        }
    return files


def write_report(root: str | Path, options: Options, verdicts: Sequence[Table] = ()) -> Path:
    """`verdicts` are the tables of a reproduction, which open the page."""
    store, present = Store(root), PresentCode()
    state = runs_state(store)  # first, so that a run that ends meanwhile leaves the report stale
    options = replace(options, choices=read_choices(store.root))
    reader = Reader(store)
    if not reader.records and not reader.problems:
        raise SettingError(f"{root} holds no runs. Give the store of a sweep: the folder that contains runs/.")
    mask = Mask(store.root)
    hide_private(reader, mask)
    sections = make_sections(reader.records, options, present)
    illustrated = {section.name for section in sorted(sections, key=newest)[-MAX_ILLUSTRATED:]}
    parts = [make_part(section, options, reader, illustrated=section.name in illustrated) for section in sections]
    findings = Findings(sections, options, [part.tables for part in parts])
    files = table_files("published", verdicts)
    outdated = [f"{section.title}: {NOT_CURRENT}" for section in sections if not section.current]
    departures = replace(options, baseline=None).departures()  # the paper's table is tested against its best
    files |= table_files("paper", findings.tables, [*departures, *outdated]) | findings.files()
    for section, part in zip(sections, parts, strict=True):
        notes = options.departures() if section.current else [*options.departures(), NOT_CURRENT]
        files |= table_files(section.name, part.tables.values(), notes)
        for picture in part.pictures or ():
            files |= {f"{section.name}/{picture.name}.{kind}": content for kind, content in picture.files.items()}
    page = render(
        parts,
        files,
        store=store.root.name,
        date=max(map(newest, sections), default="")[:10],
        departures=options.departures(),
        problems={name: mask.text(problem) for name, problem in reader.problems.items()},
        verdicts=verdicts,
        conclusion=findings.conclusion,
        paper_tables=findings.tables,
    )
    files[PAGE] = page.encode(errors="replace")
    code = code_state(((record.run, record.content) for record in reader.records), present)
    folder = store.root / options.folder
    try:
        replace_files(folder, files, {"runs": state, "code": code})
    except OSError as error:
        raise SettingError(f"{folder} cannot be written ({error}).") from None
    warn_of_omissions(store, reader, sections)
    return folder / PAGE


def warn_of_omissions(store: Store, reader: Reader, sections: list[Section]) -> None:
    for name, problem in reader.problems.items():
        log.warning("Left out of the report: %s (%s)", store.root / name, problem)
    adopt = shlex.join([python_command(), "-m", "cl_sweeps.store", "adopt", str(store.root)])
    for section in sections:
        if notes := list(code_notes(section, adopt)):
            log.warning("%s: %s", section.title, " ".join(notes))
