"""One stretch of one W&B run, from `wandb.init` to `finish`."""

import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cl_sweeps.tracking import content
from cl_sweeps.tracking.destination import Destination

AGENT_SETTINGS = {"sweep_id": None, "sweep_param_path": None, "launch": False}  # and their values without an agent
agent_lock = threading.Lock()


@contextmanager
def apart_from_agents() -> Iterator[None]:
    """Under `wandb agent` or W&B Launch, `wandb.init` gives every run the agent's one id, project and config.

    It reads that from the process's settings, whatever its arguments say. They are put back for the caller's own run.
    """
    from wandb.sdk import wandb_setup

    with agent_lock:
        process = wandb_setup.singleton()
        if process.settings.sweep_id or process.settings.launch:
            before = {name: getattr(process.settings, name) for name in AGENT_SETTINGS}
            config, process._sweep_config = process._sweep_config, None
            try:
                for name, value in AGENT_SETTINGS.items():
                    setattr(process.settings, name, value)
                yield
            finally:
                process._sweep_config = config
                for name, value in before.items():
                    setattr(process.settings, name, value)
            return
    yield  # without the lock, so that runs do not wait for each other's start


class Session:
    """Row N of a run's history is always W&B's step N, so a row that is offered twice still arrives once.

    W&B writes in a scratch folder. Only a closed offline record is moved to where `wandb sync` looks, because one
    file that a kill has cut short can spoil the upload of all.
    """

    timeout = 30  # seconds to wait for the server when a run starts, and when it ends

    def __init__(
        self, destination: Destination, folder: Path, run_id: str, job: dict[str, Any], earlier_id: str | None
    ) -> None:
        """`folder` is the store's `wandb` folder. An offline record there under `earlier_id` will be replaced."""
        import wandb

        self.id, self.earlier_id = run_id, earlier_id
        self.online = destination.mode == "online"
        self.folder = folder
        self.scratch = folder / "open" / job["name"]
        self.closed: Path | None = None  # a copy of the record, once it is complete
        self.stop_button = threading.Event()
        shutil.rmtree(self.scratch, ignore_errors=True)  # what a killed process left; the store has all of it
        self.scratch.mkdir(parents=True, exist_ok=True)
        settings: dict[str, Any] = content.names(job) | destination.settings | content.NOTHING_OF_THE_MACHINE
        with apart_from_agents():
            self.run = wandb.init(
                id=run_id,
                mode="online" if self.online else "offline",
                resume="allow" if self.online else None,
                reinit="create_new",
                dir=self.scratch,
                config=content.config(job),
                settings=wandb.Settings(
                    **settings,
                    silent=True,
                    symlink=False,
                    init_timeout=self.timeout,
                    finish_timeout=self.timeout,
                    finish_timeout_raises=True,
                    stop_fn=self.stop_button.set,  # W&B's own would interrupt the whole process
                    backup_sync_dir_fn=None if self.online else self.copy_record,
                ),
            )
        self.next_step = self.run.step if self.online else 0  # the server has the rows before it
        self.run.define_metric("*", step_metric="step")
        for name in ("accuracy", "confidence", "count"):
            self.run.define_metric(f"reliability/{name}", step_metric="reliability/bin", summary="none")

    def catch_up(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Given the whole history so far, send the rows that W&B lacks."""
        while self.next_step < len(rows):
            self.run.log(dict(rows[self.next_step]), step=self.next_step, commit=True)
            self.next_step += 1

    def add_table(self, name: str, rows: list[dict[str, Any]]) -> None:
        import wandb

        columns: list[Any] = list(dict.fromkeys(column for row in rows for column in row))
        table = wandb.Table(columns=columns, data=[[row.get(column) for column in columns] for row in rows])
        if not self.online:
            # As a file of the run. Otherwise it is an artifact too, which is recorded by its path in the home folder.
            table.bind_to_run(self.run, name, "summary")
        self.run.summary[name] = table

    def copy_record(self, source: Path) -> None:
        """W&B calls it once the record's end is written. `finish` alone may return before that."""
        copy = self.scratch / source.name
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns("logs", "tmp"))
        self.closed = copy

    def close(self, *, failed: bool) -> None:
        """Raises unless all is with the server, or ready for `wandb sync`."""
        self.run.finish(exit_code=int(failed))
        if not self.online and self.closed is None:
            raise OSError("the offline record was not written")
        if self.earlier_id is not None:
            for earlier in list(self.folder.glob(f"offline-run-*/run-{self.earlier_id}.wandb")):
                shutil.rmtree(earlier.parent.rename(self.scratch / "replaced"))
        if self.closed is not None:
            self.closed.rename(self.folder / self.closed.name)
        shutil.rmtree(self.scratch, ignore_errors=True)
