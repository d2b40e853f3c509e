"""What a store holds that no command will use."""

import shutil
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from cl_sweeps.encoders.card import FOLDER as ENCODERS
from cl_sweeps.errors import SettingError
from cl_sweeps.store.adoption import Adoption, NotAdopted
from cl_sweeps.store.layout import Run, Store
from cl_sweeps.store.versions import PresentCode


def size_of(path: Path) -> int:
    files = [path] if path.is_file() else filter(Path.is_file, path.rglob("*"))
    return sum(file.lstat().st_size for file in files)


@dataclass(frozen=True)
class Removal:
    path: Path
    reason: str
    run: Run | None = None  # whose lock guards it

    def carry_out(self) -> bool:
        """False if a command is using the run."""
        with suppress(Timeout), self.run.lock(wait=False) if self.run else nullcontext():
            if self.run and self.path == self.run.weights:
                self.run.write("pruned", {"files": [self.path.name]})
            if self.path.is_dir() and not self.path.is_symlink():
                shutil.rmtree(self.path)
            else:
                self.path.unlink(missing_ok=True)
            return True
        return False


def removals(store: Store, adoption: Adoption, *, weights: bool) -> Iterator[Removal]:
    runs, present = store.existing_runs(), PresentCode()
    for folder in sorted(store.root.glob("superseded/*-seed*")):
        yield Removal(folder, "superseded")
    for run in runs:
        if run.checkpoint.exists() and (reason := orphaned(run, present, adoption)):
            yield Removal(run.checkpoint, f"orphaned: {reason}", run)
        if weights and run.finished:
            yield from (Removal(path, "weights", run) for path in (run.weights, run.continuation) if path.exists())
    for trial in store.trial_folders():
        if trial.checkpoint.exists() and (reason := orphaned(trial, present, adoption)):
            yield Removal(trial.checkpoint, f"orphaned: {reason}", trial)
        elif trial.checkpoint.exists() and weights:
            yield Removal(trial.checkpoint, "a trial's weights", trial)
    if weights:
        yield from (Removal(path, "an encoder's weights") for path in sorted(store.root.glob(f"{ENCODERS}/*.pt")))


def orphaned(run: Run, present: PresentCode, adoption: Adoption) -> str | None:
    """Why no command can resume from its checkpoint. In doubt, as when the user's code is not at hand, one can."""
    try:
        if run.finished:
            return "its run is finished" if run.result() else None
        planned = run.planned()
        if planned["format"] == 1:
            adoption.job(run)
    except NotAdopted as refusal:
        return "it cannot be adopted" if refusal.lasting else None
    except SettingError:
        return None
    changed = [part for part, differs in present.changed(run, planned).items() if differs]
    return f"{', '.join(changed)} has changed" if changed else None
