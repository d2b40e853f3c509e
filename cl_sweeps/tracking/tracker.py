"""Mirror runs to W&B. Whatever goes wrong here is reported, and the run goes on.

The store is the record. A run's `wandb.json` holds its W&B id, and `whole` once W&B has all of the finished run.
Until then the W&B run can be written again from the store.
"""

import secrets
import shlex
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cl_sweeps.errors import TrainingError
from cl_sweeps.files import is_whole, read_json, write_json
from cl_sweeps.store.layout import Run, Store, Trial
from cl_sweeps.store.summary import scored_result, summary_rows
from cl_sweeps.tracking import content
from cl_sweeps.tracking.destination import Destination, tolerated
from cl_sweeps.tracking.session import Session

unreachable: set[Path] = set()  # sweeps, by their rosters, whose runs in this process do not wait for the server again


@dataclass(frozen=True)
class Mirror:
    """What the runs of one sweep share."""

    store: Store
    destination: Destination
    roster: Path  # a file with the label of each of the sweep's runs, for the run that ends last

    @classmethod
    def open(cls, store: Store, destination: Destination, labels: Mapping[str, str]) -> "Mirror":
        roster = store.root / "wandb" / f"sweep-{secrets.token_hex(6)}.json"
        with tolerated("the start of the sweep"):
            roster.parent.mkdir(parents=True, exist_ok=True)
            shown = {name: content.label_without_paths(label) for name, label in labels.items()}
            write_json(roster, {"format": 1, "labels": shown})
        return cls(store, destination, roster)

    def table(self) -> list[dict[str, Any]] | None:
        """Each condition's scores, once every run of the sweep has ended."""
        labels = read_json(self.roster)["labels"]
        if not all(self.store.run(name).settled for name in reversed(labels)):
            return None
        return summary_rows({self.store.run(name): label for name, label in labels.items()})


def is_cut_short(run: Run) -> bool:
    """Whether it was being mirrored and has finished, but W&B has not got all of it."""
    return run.peek("wandb").get("whole") is False and run.finished


def sync_command(store: Store) -> str | None:
    """What uploads the store's offline runs, if any wait for that."""
    return shlex.join(["wandb", "sync", str(store.root / "wandb")]) if waiting_records(store) else None


def waiting_records(store: Store) -> list[Path]:
    """The offline records that W&B has not marked as uploaded."""
    records = store.root.glob("wandb/offline-run-*/*.wandb")
    return [record for record in records if not record.with_suffix(".wandb.synced").exists()]


def withdraw(store: Store, ids: Collection[str]) -> None:
    """Keep replaced runs out of `wandb sync`: their group would count each seed twice."""
    aside = store.root / "wandb" / "superseded"
    for record in waiting_records(store):
        if record.stem.removeprefix("run-") in ids:
            with tolerated("the withdrawal of a replaced run"):
                aside.mkdir(exist_ok=True)
                record.parent.rename(aside / record.parent.name)


class Tracker:
    """Mirrors one run, new, resumed or finished. Hold the run's lock."""

    def __init__(self, mirror: Mirror, run: Run, job: dict[str, Any]) -> None:
        self.mirror, self.run, self.job = mirror, run, job | {"trial": isinstance(run, Trial)}
        self.session: Session | None = None
        self.rows: list[Mapping[str, Any]] = []  # the history so far
        self.sending = False
        if mirror.destination.mode == "online" and mirror.roster not in unreachable:
            self.start("online")
        if self.session is None:
            self.start("offline")
        with tolerated(f"the start of {run.name}"):
            self.rows = [] if run.finished else checkpointed_rows(run)
            self.sending = True

    def start(self, mode: str) -> None:
        """Under the run's earlier id if that is accepted: the server refuses that of a run deleted on the site."""
        self.session = None
        destination = replace(self.mirror.destination, mode=mode)
        earlier = self.run.peek("wandb").get("id")
        for run_id in filter(None, (earlier, secrets.token_hex(6))):
            started = time.monotonic()
            with tolerated(f"the {mode} start of {self.run.name}"):
                self.run.write("wandb", {"id": run_id, "whole": False})
                self.session = Session(destination, self.mirror.roster.parent, run_id, self.job, earlier)
                return
        if mode == "online":
            self.run.write("wandb", {"id": earlier, "whole": False})  # the fault was not the id's
            if time.monotonic() - started >= Session.timeout:
                unreachable.add(self.mirror.roster)

    def log(self, row: Mapping[str, Any]) -> None:
        """Send the history's next row. Raises TrainingError if the run's Stop button has been pressed."""
        if self.session is None:
            return
        if self.session.stop_button.is_set():
            raise TrainingError("it was stopped on W&B's site")
        if self.sending:
            self.sending = False  # after a failure, the rest waits for the run's end
            with tolerated("logging"):
                self.rows.append(row)
                self.session.catch_up(self.rows)
                self.sending = True

    def finish(self) -> None:
        """End the W&B run: as failed if the run has no result, and offline if the server does not take all of it."""
        if self.session is None:
            return
        was_online = self.session.online
        with tolerated(f"the end of {self.run.name}"):
            self.close(self.session)
            return
        if was_online and self.run.finished:
            self.start("offline")
            self.finish()

    def close(self, session: Session) -> None:
        finished = self.run.finished
        try:
            if finished and isinstance(self.run, Trial):
                session.catch_up(self.run.read("history")["rows"])
                session.run.summary.update(content.trial_summary(self.run.scores()))
            elif finished:
                result = scored_result(self.run)
                session.catch_up([*self.run.read("history")["rows"], *content.reliability_rows(result)])
                session.run.summary.update(content.summary(result, self.run))
            with tolerated("the sweep's summary"):
                if rows := self.mirror.table():  # so the summary needs no W&B run of its own
                    session.add_table("sweep_summary", rows)
        finally:
            session.close(failed=not finished)
        self.run.write("wandb", {"id": session.id, "whole": finished})


def checkpointed_rows(run: Run) -> list[Mapping[str, Any]]:
    """The history that a partial run will resume with."""
    from cl_sweeps.training import checkpoint

    if not (run.checkpoint.exists() and is_whole(run.checkpoint)):
        return []
    return checkpoint.read(run.checkpoint)["progress"]["history"]
