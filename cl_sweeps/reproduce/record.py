"""python -m cl_sweeps.reproduce.record STORE TARGET: keep a store's results, without its large files."""

import argparse
import sys

from cl_sweeps.errors import SettingError, command
from cl_sweeps.report.groups import make_sections
from cl_sweeps.report.records import Reader
from cl_sweeps.store.layout import Store


def record(source: str, target: str, only: str | None = None) -> int:
    """Copy each `result.json`, adding the per-task diagnostics that otherwise only its history holds."""
    reader = Reader(Store(source))
    for name, problem in reader.problems.items():
        raise SettingError(f"{name} cannot be read: {problem}")
    sections = make_sections(reader.records, only, older=True)
    records = [found for section in sections for condition in section.conditions for found in condition.done]
    if not records:
        raise SettingError(f"{source} holds no finished runs. Give the folder that contains runs/.")
    copies = {Store(target).run(found.run.name): found.content | {"probes": found.probes} for found in records}
    for run, content in copies.items():
        if run.finished and run.result() | {"probes": content["probes"]} != content:
            raise SettingError(f"{run.folder} holds another result of that run. Delete it first to replace it.")
    for run, content in copies.items():
        run.folder.mkdir(parents=True, exist_ok=True)
        run.write("result", content)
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
