"""Read the runs of a store. A file that cannot be used is named, and costs only its own part of the report."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from cl_sweeps.errors import SettingError
from cl_sweeps.store.layout import Run, Store
from cl_sweeps.store.result import Rows, first_problem

PROBED = ("grad_norm/", "grad_cosine/", "diagnostic/")

T = TypeVar("T")


HISTORY = TypeAdapter(Rows)


@dataclass
class Record:
    run: Run
    content: dict[str, Any]  # of result.json, or of run.json if there is no result
    status: str  # done, failed, unfinished or damaged
    failure: str = ""
    probes: Rows = field(default_factory=list)  # for each task, the mean of each diagnostic

    @property
    def seed(self) -> int:
        return self.content["settings"]["seed"]

    def on_validation(self) -> "Record":
        """With validation scores in place of test ones, and without what strategies measured on the test images."""
        if self.status != "done":
            return self
        measured = {f"diagnostic/{name}" for task in self.content["diagnostics"] for name in task}
        probes = [{name: value for name, value in task.items() if name not in measured} for task in self.probes]
        return replace(self, content=self.content | self.content["validation"], probes=probes)


def task_means(history: Rows) -> Rows:
    tasks: defaultdict[float, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in history:
        found = tasks[row["task"]]
        for name, value in row.items():
            if name.startswith(PROBED):
                found[name].append(value)
    return [{name: fmean(values) for name, values in found.items()} for found in tasks.values()]


class Reader:
    def __init__(self, store: Store) -> None:
        self.problems: dict[str, str] = {}  # by file
        self.records = [record for run in store.runs() if (record := self.record(run))]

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
            return [
                row for row in HISTORY.validate_python(run.read("history")["rows"]) if "task" in row and "step" in row
            ]

        return self.read(run, "history", parse) or []

    def record(self, run: Run) -> Record | None:
        if result := self.read(run, "result", run.result):
            measured = [{f"diagnostic/{name}": value for name, value in task.items()} for task in result["diagnostics"]]
            return Record(run, result, "done", probes=result.get("probes") or task_means(self.history(run)) or measured)
        if not (planned := self.read(run, "run", run.planned)):
            return None
        if run.finished:
            return Record(run, planned, "damaged")
        failure = self.read(run, "failure", lambda: str(run.read("failure")["message"]))
        return Record(run, planned, "failed" if run.has("failure") else "unfinished", failure or "")
