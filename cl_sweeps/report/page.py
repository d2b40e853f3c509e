"""Assemble the report, and write its files."""

import base64
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock
from jinja2 import Environment, PackageLoader, StrictUndefined

from cl_sweeps import __version__
from cl_sweeps.errors import SettingError
from cl_sweeps.files import atomic, write_json
from cl_sweeps.report.figures import Figures
from cl_sweeps.report.formats import FORMATS, Link, Table, text_of
from cl_sweeps.report.groups import Section, group_by
from cl_sweeps.report.records import Reader
from cl_sweeps.report.statistics import power_note
from cl_sweeps.report.tables import Options, Tables, split_settings
from cl_sweeps.store.layout import FORMAT, Store, read_versioned

log = logging.getLogger(__name__)

MAX_ILLUSTRATED = 6  # sections with figures: those with the newest runs
MANIFEST = "files.json"


def newest(section: Section) -> str:
    return max((result["finished_at"] for condition in section.finished for result in condition.results), default="")


def describe(section: Section, options: Options, reader: Reader, *, illustrated: bool) -> dict[str, Any]:
    tables = Tables(section, options).all()
    shared, own = split_settings(section)
    results = [result for condition in section.finished for result in condition.results]
    counts = [len(condition.done) for condition in section.finished]
    seeds = Counter([count for count in counts if count > 1] or counts).most_common(1)
    runs = group_by(tables["runs"].rows, lambda row: getattr(row["condition"], "anchor", ""))
    return {
        "section": section,
        "tables": tables,
        "pictures": Figures(section, options, reader).all() if illustrated else [],
        "illustrated": illustrated,
        "power": power_note(seeds[0][0]) if seeds else "",
        "shared": shared,
        "own": own,
        "runs": {
            name: Table("runs", "", "", [{**row, "condition": None} for row in rows]) for name, rows in runs.items()
        },
        "checks": Counter(check for result in results for check in result["checks"]),
        "finished": len(results),
    }


def render(store: Store, reader: Reader, parts: list[dict[str, Any]], verdicts: Sequence[Table]) -> str:
    environment = Environment(
        loader=PackageLoader("cl_sweeps.report", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"text": text_of, "base64": lambda content: base64.b64encode(content).decode()}
    environment.tests["link"] = lambda cell: isinstance(cell, Link)
    records = [record for part in parts for condition in part["section"].conditions for record in condition.records]
    return environment.get_template("page.html").render(
        store=store.root.name,
        parts=parts,
        verdicts=verdicts,
        states=Counter(record.status for record in records),
        problems=reader.problems,
        date=max((newest(part["section"]) for part in parts), default="")[:10],
        version=__version__,
    )


def table_files(folder: str, tables: Iterable[Table]) -> dict[str, bytes]:
    return {f"{folder}/{table.name}.{kind}": text(table).encode() for table in tables for kind, text in FORMATS.items()}


def write_report(root: str | Path, options: Options, verdicts: Sequence[Table] = ()) -> Path:
    """`verdicts` are the tables of a reproduction, which open the page."""
    store = Store(root)
    reader = Reader(store)
    if not reader.records and not reader.problems:
        raise SettingError(f"{root} holds no runs. Give the store of a sweep: the folder that contains runs/.")
    sections = options.sections(reader.records)
    illustrated = {section.name for section in sorted(sections, key=newest)[-MAX_ILLUSTRATED:]}
    parts = [describe(section, options, reader, illustrated=section.name in illustrated) for section in sections]
    files = table_files("published", verdicts)
    for section, part in zip(sections, parts, strict=True):
        files |= table_files(section.name, part["tables"].values())
        for picture in part["pictures"]:
            files |= {f"{section.name}/{picture.name}.{kind}": content for kind, content in picture.files.items()}
    files["index.html"] = render(store, reader, parts, verdicts).encode()
    replace_files(store.root / "report", files)
    for name, problem in reader.problems.items():
        log.warning("Left out of the report: %s (%s)", store.root / name, problem)
    return store.root / "report" / "index.html"


def replace_files(folder: Path, files: dict[str, bytes]) -> None:
    """Of what is in the folder already, touch only what an earlier report wrote."""
    folder.mkdir(exist_ok=True)
    with FileLock(folder / ".lock"):
        manifest = folder / MANIFEST
        earlier = set(read_versioned(manifest)["files"]) if manifest.exists() else set()
        if foreign := [name for name in files if name not in earlier and (folder / name).exists()]:
            raise SettingError(f"{folder / foreign[0]} was not written by a report, and would be replaced. Move it.")
        write_json(manifest, {"format": FORMAT, "files": sorted({*earlier, *files})})
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            with atomic(folder / name) as file:
                file.write(content)
        for path in folder.glob("*/*"):
            if path.relative_to(folder).as_posix() in earlier - files.keys():
                path.unlink()
        write_json(manifest, {"format": FORMAT, "files": sorted(files)})
