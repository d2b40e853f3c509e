"""Read the runs of a store. A file that cannot be used is named, and costs only its own part of the report."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from statistics import fmean
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from cl_sweeps.errors import SettingError
from cl_sweeps.report.losses import Losses, points_for, thinned_losses
from cl_sweeps.store.labels import BUILT_IN, data_file
from cl_sweeps.store.layout import Run, Store, damaged
from cl_sweeps.store.result import Rows, first_problem, has_other_test_domains
from cl_sweeps.store.searches import SearchRecord, read_search, search_files
from cl_sweeps.store.summary import scored_result

PROBED = ("grad_norm/", "grad_cosine/", "diagnostic/")

T = TypeVar("T")


HISTORY = TypeAdapter(list[dict[str, float | None]])


@dataclass
class Record:
    run: Run
    content: dict[str, Any]  # of result.json, or of run.json if there is no result
    status: str  # done, failed, unfinished or damaged
    failure: str = ""
    probes: Rows = field(default_factory=list)  # for each task, the mean of each diagnostic
    losses: Losses | None = None
    searches: list[SearchRecord] = field(default_factory=list)  # all those of its store

    @property
    def seed(self) -> int:
        return self.content["settings"]["seed"]

    @cached_property
    def data_file(self) -> str | None:
        """Release 0.1.0 kept it only in run.json, as a path of the system that it ran on."""
        if name := data_file(self.content):
            return name
        if source := self.run.peek("run").get("source"):
            return PureWindowsPath(source["path"]).name if source["path"] else BUILT_IN  # it splits at either slash
        return None

    def on_validation(self) -> "Record":
        """With validation scores in place of test ones, and without what strategies measured on the test images."""
        if self.status != "done":
            return self
        measured = {f"diagnostic/{name}" for task in self.content["diagnostics"] for name in task}
        probes = [{name: value for name, value in task.items() if name not in measured} for task in self.probes]
        content = self.content | self.content["validation"] | {"validation": None}
        if has_other_test_domains(content):  # every column then repeats the training domains' validation images
            content["accuracy_matrix"] = [row[:1] for row in content["accuracy_matrix"]]
            content["test_domains"] = ["training domains"]
            content["curve"] = content["curve"] and content["curve"] | {"images": content["curve"]["images"][:1]}
        return replace(self, content=content, probes=probes)


def without_nulls(row: dict[str, float | None]) -> dict[str, float]:
    """A measure that was not finite is stored as null."""
    return {name: value for name, value in row.items() if value is not None}


def task_means(history: Rows) -> Rows:
    tasks: defaultdict[float, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in history:
        found = tasks[row["task"]]
        for name, value in row.items():
            if name.startswith(PROBED):
                found[name].append(value)
    return [{name: fmean(values) for name, values in found.items()} for found in tasks.values()]


def sound_search(path: Path) -> SearchRecord:
    """Tables and figures look trials and tasks up by the numbers in it."""
    search = read_search(path)
    if not search.space or search.condition is None:  # nothing of it is shown
        return search
    if (search.winner or 0) not in range(len(search.trials)):  # without a winner, the preset stands
        raise damaged(path, "its winner is not among its trials")
    if not all(1 <= task <= search.tasks for task in (*search.stops, search.tasks)):
        raise damaged(path, "it names a task that it does not have")
    return search


class Reader:
    def __init__(self, store: Store) -> None:
        self.problems: dict[str, str] = {}  # by file
        runs = store.runs()
        self.loss_points = points_for(len(runs))
        self.records = [record for run in runs if (record := self.record(run))]
        self.searches: list[SearchRecord] = []
        for path in search_files(store):
            try:
                self.searches.append(sound_search(path))
            except (SettingError, OSError) as error:
                self.problems[f"searches/{path.name}"] = str(error).replace(str(path), "it")
        for record in self.records:
            record.searches = self.searches

    def read(self, run: Run, name: str, reader: Callable[[], T]) -> T | None:
        try:
            return reader() if run.has(name) else None
        except ValidationError as error:
            problem = first_problem(error)
        except (KeyError, TypeError):
            problem = "it is not a file of cl_sweeps"
        except (SettingError, OSError) as error:
            problem = str(error).replace(str(run.folder / f"{name}.json"), "it")
        self.problems[f"runs/{run.name}/{name}.json"] = problem
        return None

    def history(self, run: Run) -> Rows:
        def parse() -> Rows:
            rows = map(without_nulls, HISTORY.validate_python(run.read("history")["rows"]))
            return [row for row in rows if "task" in row and "step" in row]

        return self.read(run, "history", parse) or []

    def record(self, run: Run) -> Record | None:
        if result := self.read(run, "result", lambda: scored_result(run)):
            tasks = map(without_nulls, result["diagnostics"])
            measured = [{f"diagnostic/{name}": value for name, value in task.items()} for task in tasks]
            history = self.history(run)
            probes = result.get("probes") or task_means(history) or measured
            return Record(run, result, "done", probes=probes, losses=thinned_losses(history, self.loss_points))
        if not (planned := self.read(run, "run", run.planned)):
            return None
        if run.finished:
            return Record(run, planned, "damaged")
        failure = self.read(run, "failure", lambda: str(run.read("failure")["message"]))
        return Record(run, planned, "failed" if run.has("failure") else "unfinished", failure or "")


def whole_records(store: Store) -> list[Record]:
    """For uses in which no run may be left out."""
    reader = Reader(store)
    if reader.problems:
        name = min(reader.problems)
        raise SettingError(f"{store.root / name} cannot be read: {reader.problems[name]}")
    return reader.records
