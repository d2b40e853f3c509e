"""The record of a search: what was tried, how each trial scored on validation images, and which one won."""

from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from cl_sweeps.config.ranges import Dimension
from cl_sweeps.files import write_json
from cl_sweeps.store.layout import FORMAT, Store, damaged, read_versioned
from cl_sweeps.store.result import Fields, first_problem


class TrialRecord(Fields):
    values: dict[str, Any]  # under their typed names. The preset's may lie outside the ranges, or be missing
    accuracies: list[float]  # on validation images, after each task that the search took it through
    promise: float = 0  # what it was ranked by at its last stop. After the last task, its accuracy
    steps: int
    diverged: bool
    runs: list[str]  # its folders under trials/, one for each of the search's seeds

    def accuracy_after(self, task: int) -> float | None:
        """None if it was stopped before that task."""
        return self.accuracies[task - 1] if len(self.accuracies) >= task else None


class SearchRecord(Fields):
    name: str
    label: str  # of the condition that is tuned, as in "derpp buffer=200"
    preset: str  # the condition that the final runs would have without tuning
    space: dict[str, Dimension]  # by typed name; empty if the method has nothing to tune
    budget: int  # the trials asked for, the preset among them
    sampler: str
    seeds: list[int]  # that the trials were trained with
    validation: float | str  # the share of the training images that scored them, or "given"
    tasks: int
    stops: list[int]  # the tasks after which weak trials were stopped
    trials: list[TrialRecord]  # in the order in which they were proposed. The first is the preset
    winner: int | None = None  # its place in `trials`. This and the next two are None until the search has ended
    condition: str | None = None  # of the winner's final runs
    chosen_at: str | None = None


def search_files(store: Store) -> list[Path]:
    return sorted(store.root.glob("searches/*.json"))


def search_file(store: Store, name: str) -> Path:
    return store.root / "searches" / f"{name}.json"


def stored_searches(store: Store) -> list[SearchRecord]:
    return [read_search(path) for path in search_files(store)]


def read_search(path: Path) -> SearchRecord:
    try:
        return SearchRecord.model_validate(read_versioned(path))
    except ValidationError as error:
        raise damaged(path, first_problem(error)) from None


def searches_lock(store: Store) -> FileLock:
    """Held to write a search or the file of winners."""
    (store.root / "searches").mkdir(parents=True, exist_ok=True)
    return FileLock(store.root / "searches" / "lock")


def write_search(store: Store, record: SearchRecord) -> None:
    with searches_lock(store):
        write_json(search_file(store, record.name), {"format": FORMAT, **record.model_dump()})


def latest(records: list[SearchRecord]) -> list[SearchRecord]:
    """Of the searches that have ended, the last for each method and setting. It replaces the earlier ones."""
    ended = sorted((record for record in records if record.chosen_at), key=lambda record: str(record.chosen_at))
    return list({record.preset: record for record in ended}.values())
