"""The results folder. Local files are the record; docs/store.md describes them."""

import os
import re
import shlex
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from cl_sweeps.errors import SettingError
from cl_sweeps.files import read_json, refuse_later_format, write_json
from cl_sweeps.store import format1
from cl_sweeps.store.job import Job
from cl_sweeps.store.result import Fields, Planned, Result, first_problem

FORMAT = 2


def damaged(path: Path, problem: str) -> SettingError:
    return SettingError(f"{path} is damaged ({problem}). Restore it, or delete it and repeat the command.")


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        content = read_json(path)
        refuse_later_format(path, content["format"], FORMAT)
    except (ValueError, KeyError, TypeError):
        raise damaged(path, "it is not a whole file of cl_sweeps") from None
    return content


class Run:
    """One run's folder. Only the holder of its lock writes in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.name
        self.checkpoint = folder / "checkpoint.pt"
        self.weights = folder / "weights.pt"
        self.continuation = folder / "continuation.pt"
        self.logits = folder / "logits.npz"

    def lock(self, *, wait: bool) -> FileLock:
        """The system releases it when its holder dies, however that happens."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "lock", blocking=wait, fallback_to_soft=False)

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.json").exists()

    def read(self, name: str) -> dict[str, Any]:
        return read_versioned(self.folder / f"{name}.json")

    def peek(self, name: str) -> dict[str, Any]:
        """A file that may be replaced or removed at any moment; empty if it cannot be read."""
        with suppress(OSError, SettingError):
            return self.read(name)
        return {}

    def write(self, name: str, content: dict[str, Any]) -> None:
        write_json(self.folder / f"{name}.json", {"format": FORMAT, **content})

    def remove(self, *names: str) -> None:
        for name in names:
            (self.folder / f"{name}.json").unlink(missing_ok=True)

    @property
    def finished(self) -> bool:
        return self.has("result")

    @property
    def settled(self) -> bool:
        return self.finished or self.has("failure")

    def result(self) -> dict[str, Any]:
        return self.checked("result", Result)

    def planned(self) -> dict[str, Any]:
        return self.checked("run", Planned)

    def checked(self, name: str, model: type[BaseModel]) -> dict[str, Any]:
        """A file's content in today's format."""
        content = self.read(name)
        try:
            content = format1.upgraded(content) if content["format"] == 1 else content
            model.model_validate(content)
        except ValidationError as error:
            raise damaged(self.folder / f"{name}.json", first_problem(error)) from None
        except (KeyError, TypeError, AttributeError):
            raise damaged(self.folder / f"{name}.json", "its settings are missing or incomplete") from None
        return content

    def damaged_files(self) -> list[str]:
        """Those beside a result that are cut off. Only their ends are read."""
        archives = self.weights, self.continuation, self.logits
        found = [path.name for path in archives if path.exists() and not zipfile.is_zipfile(path)]
        with suppress(FileNotFoundError), (self.folder / "history.json").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 8))
            if not re.search(rb"\]\s*\}\s*$", file.read()):
                found.append("history.json")
        return found

    def failure(self) -> str | None:
        return self.peek("failure").get("message")

    def fail(self, message: str, traceback: str | None = None) -> None:
        self.write("failure", {"message": message, "traceback": traceback})

    def give_up(self, message: str) -> None:
        """Record that the run's process died, unless it got further or another has taken the run over."""
        with suppress(Timeout), self.lock(wait=False):
            if not self.settled:
                self.fail(message)
            self.remove("progress")

    def status(self) -> str:
        if self.finished:
            return "done"
        if self.has("failure"):
            return "failed"
        return "partial" if self.checkpoint.exists() else "pending"

    def prune(self) -> None:
        """Remove what only an unfinished run needs."""
        if not self.needs_checkpoint():
            self.checkpoint.unlink(missing_ok=True)
        for path in self.folder.glob("*.part"):
            path.unlink(missing_ok=True)
        self.remove("failure", "progress")

    def needs_checkpoint(self) -> bool:
        """Whether its checkpoint outlasts `prune`."""
        return False

    def superseded_folder(self) -> Path:
        """A new place for what this folder holds now."""
        superseded = self.folder.parents[1] / "superseded"
        superseded.mkdir(exist_ok=True)
        return superseded / f"{self.name}-{time.time_ns()}"

    def set_aside(self) -> None:
        """Make room for a forced rerun. A finished run moves to `superseded`; nothing of it is deleted."""
        self.prune()
        if self.finished:
            target = self.superseded_folder()
            target.mkdir()
            # result.json goes first: it is what marks the rest of the folder as whole.
            for path in sorted(self.folder.iterdir(), key=lambda path: path.name != "result.json"):
                if path.name != "lock":
                    path.rename(target / path.name)
        self.remove("wandb")


class TrialScores(Fields):
    """What `trial.json` holds. The lists have an entry for each task that has ended."""

    tasks: int  # of the whole stream
    accuracies: list[float]  # on the validation images of the tasks so far
    accuracy_matrix: list[list[float]]
    steps: list[int]  # from the start, with one more entry if it diverged
    diverged: str | None  # how
    weights_sha256: str


class Trial(Run):
    """The folder of a search's trial. It has scores on validation images in `trial.json`, and never a result."""

    def __init__(self, folder: Path, until: int) -> None:
        super().__init__(folder)
        self.until = until  # the task that it is wanted up to

    def scores(self) -> TrialScores:
        return TrialScores.model_validate(self.checked("trial", TrialScores))

    def has_reached(self, task: int | None) -> bool:
        """Whether it has been trained up to that task, or else can go no further."""
        if not self.has("trial"):
            return False
        scores = self.scores()
        return scores.diverged is not None or len(scores.accuracies) >= (task or scores.tasks)

    @property
    def finished(self) -> bool:
        return self.has_reached(self.until)

    def needs_checkpoint(self) -> bool:
        return not self.has_reached(None)

    def set_aside(self) -> None:
        """Make room for a forced rerun. Nothing of a trial is worth keeping."""
        self.checkpoint.unlink(missing_ok=True)
        self.remove("trial", "history", "wandb", "failure", "progress")


class Store:
    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser().resolve()

    def run(self, name: str) -> Run:
        return Run(self.root / "runs" / name)

    def run_of(self, job: Job) -> Run:
        return self.run(job.name) if job.until is None else self.trial(job.name, job.until)

    def trial(self, name: str, until: int) -> Trial:
        return Trial(self.root / "trials" / name, until)

    def runs(self) -> list[Run]:
        """Every run that was planned here, finished or not."""
        found = (Run(folder) for folder in sorted(self.root.glob("runs/*")))
        return [run for run in found if run.has("run") or run.finished]

    def trial_folders(self) -> list[Run]:
        return [run for run in map(Run, sorted(self.root.glob("trials/*"))) if run.has("run")]

    def existing_runs(self) -> list[Run]:
        """For commands that read a store, and have nothing to do without one."""
        if not (runs := self.runs()) and not self.trial_folders():
            raise SettingError(f"{self.root} holds no runs. Give the store of a sweep: the folder that contains runs/.")
        return runs

    def namesakes(self, jobs: Sequence[Job]) -> list[Run]:
        """Other runs of the same methods, benchmarks and seeds, found by their names alone."""

        def outline(name: str) -> list[str]:
            return name.rsplit("-", 2)[::2]  # all but the digest

        outlines = {tuple(outline(job.name)) for job in jobs}
        folders = sorted(self.root.glob("runs/*")) if jobs else []
        return [Run(folder) for folder in folders if tuple(outline(folder.name)) in outlines]


def run_folder(path: str | Path) -> Path:
    """The folder that a user means by a run: the path itself, or the run in it if it is a store with only one."""
    store = Store(path)
    finished = [run.folder for run in store.runs() if run.finished]
    if len(finished) > 1:
        raise SettingError(
            f"{path} holds {len(finished)} finished runs. Give the folder of one, such as {finished[0]}. "
            f"To see them all: python -m cl_sweeps.store list {shlex.quote(str(path))}"
        )
    return finished[0] if finished else store.root
