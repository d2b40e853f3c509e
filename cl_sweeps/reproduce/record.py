"""python -m cl_sweeps.reproduce.record STORE TARGET: keep a store's results, without its large files."""

import argparse
import sys
from typing import Any

from cl_sweeps.errors import SettingError, command
from cl_sweeps.report.options import Options
from cl_sweeps.report.records import whole_records
from cl_sweeps.report.sections import make_sections
from cl_sweeps.store.layout import Store
from cl_sweeps.store.searches import stored_searches, write_search


def is_same(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return one | {"probes": None} == other | {"probes": None}


def record(source: str, target: str, only: str | None = None) -> int:
    """Copy the searches, and each `result.json` with the per-task diagnostics of its history."""
    sections = make_sections(whole_records(Store(source)), Options(only=only, older=True))
    records = [found for section in sections for condition in section.conditions for found in condition.done]
    if not records:
        raise SettingError(f"{source} holds no finished runs. Give the folder that contains runs/.")
    # As it is stored: a result of an earlier format would be upgraded a second time when its copy is read.
    copies = {Store(target).run(one.run.name): one.run.read("result") | {"probes": one.probes} for one in records}
    if taken := [run for run, content in copies.items() if run.finished and not is_same(run.read("result"), content)]:
        raise SettingError(f"{taken[0].folder} holds another result of that run. Delete it first to replace it.")
    for run, content in copies.items():
        run.folder.mkdir(parents=True, exist_ok=True)
        run.write("result", content)
    conditions = {one.content["condition"] for one in records}
    for search in stored_searches(Store(source)):
        if search.condition in conditions:
            write_search(Store(target), search)
    return len(copies)


@command
def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m cl_sweeps.reproduce.record", description=record.__doc__)
    parser.add_argument("source", metavar="STORE")
    parser.add_argument("target", metavar="TARGET")
    parser.add_argument("--only", metavar="WORDS", help="keep only these conditions, as in a report")
    arguments = parser.parse_args(argv)
    print(f"Recorded {record(arguments.source, arguments.target, arguments.only or None)} runs.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
