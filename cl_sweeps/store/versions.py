"""Which stored runs were trained by the code that is here now."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cl_sweeps import parts
from cl_sweeps.errors import SettingError
from cl_sweeps.store import format1
from cl_sweeps.store.code import CODE_FOLDER, Code, CodeReader
from cl_sweeps.store.layout import Run, read_versioned

NOTEBOOK_CLASS = re.compile(r"addon_[0-9a-f]{16}\.(\w+)")  # each version of such a class has a package of its own

Stored = tuple[Run, Mapping[str, Any]]  # a run, and the content of its result.json or run.json


def latest_class_file(store: Path, name: str) -> Path:
    """It names the version of a notebook's class that was last passed to `cl_sweeps.run`."""
    return store / CODE_FOLDER / f"{name}.json"


class PresentCode:
    def __init__(self) -> None:
        self.readers: dict[tuple[str, ...], CodeReader] = {(): CodeReader()}
        self.changes: dict[tuple[Path, str], dict[str, bool]] = {}

    def changed(self, run: Run, content: Mapping[str, Any]) -> dict[str, bool]:
        """For each of a run's parts whose source is at hand, whether it has changed since."""
        key = run.folder.parent, content["condition"]
        if key not in self.changes:
            found = {part: self.differs(part, version, run) for part, version in content["code"].items()}
            self.changes[key] = {part: differs for part, differs in found.items() if differs is not None}
        return self.changes[key]

    def differs(self, part: str, version: int | str, run: Run) -> bool | None:
        store = run.folder.parents[1]
        if part.startswith(format1.CODE):
            return None
        folders: tuple[str, ...] = ()
        if part not in parts.shipped():
            folders = (*run.peek("run").get("import_paths", ()), str(Path.cwd()), str(store / CODE_FOLDER))
        if folders not in self.readers:
            self.readers[folders] = CodeReader(folders)
        with suppress(SettingError, OSError):
            notebook = NOTEBOOK_CLASS.fullmatch(part)
            if notebook and read_versioned(latest_class_file(store, notebook[1]))["target"] != part:
                return True
            return self.readers[folders].version(part)[part] != version
        return None


def versions(code: Code) -> dict[str, object]:
    """With one key for all versions of a notebook's class."""
    return {NOTEBOOK_CLASS.sub(r"\1", part): (part, version) for part, version in code.items()}


@dataclass
class Selection:
    """Of runs that might be compared, those that one version of the code trained."""

    apart: dict[str, str]  # the names of the others, each with the reason
    current: bool  # False if no finished run is of the present code, so that the newest code was taken


def select(runs: Sequence[Stored], present: PresentCode) -> Selection:
    """Where a part's source is not at hand, its version in the newest run stands in."""
    changes = {run.name: present.changed(run, content) for run, content in runs}
    finished = [(run, content) for run, content in runs if "finished_at" in content] or runs
    recent = [(run, content) for run, content in finished if not format1.is_format_1(content)]
    current = [(run, content) for run, content in recent if not any(changes[run.name].values())]
    newest: dict[str, object] = {}
    for _, content in sorted(current or recent or finished, key=lambda stored: stored[1].get("finished_at", "")):
        newest |= versions(content["code"])
    apart = {}
    for run, content in runs:
        other = [part for part, version in versions(content["code"]).items() if newest.get(part, version) != version]
        if current:
            other += [NOTEBOOK_CLASS.sub(r"\1", part) for part, differs in changes[run.name].items() if differs]
        if format1.is_format_1(content):
            if recent:
                apart[run.name] = "trained by release 0.1.0, and not adopted"
            elif other:
                apart[run.name] = "trained by earlier code"
        elif other:
            apart[run.name] = f"trained by another version of {', '.join(dict.fromkeys(other))}"
    return Selection(apart, bool(current))
