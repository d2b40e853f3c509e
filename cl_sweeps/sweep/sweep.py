"""One command, from its overrides to its closing table."""

import shlex
import sys
from contextlib import suppress
from dataclasses import replace

from filelock import Timeout
from rich.console import Console

from cl_sweeps.errors import SettingError
from cl_sweeps.settings import SweepOptions, validated
from cl_sweeps.sweep.composer import Composer, hydra_errors, plain
from cl_sweeps.sweep.conditions import labels
from cl_sweeps.sweep.hardware import Hardware
from cl_sweeps.sweep.jobs import Job, JobList, compose_jobs, shared_overrides
from cl_sweeps.sweep.launch import Launcher, remote_gpu
from cl_sweeps.sweep.progress import duration, watching
from cl_sweeps.sweep.store import Store
from cl_sweeps.sweep.table import closing_table
from cl_sweeps.sweep.tracking import resolve_mode


class Sweep:
    """Constructing it validates every job's settings and data, and writes nothing to the store."""

    def __init__(self, composer: Composer, overrides: list[str], *, multirun: bool) -> None:
        master = composer.load(shared_overrides(composer, overrides, multirun=multirun))
        if not master.hydra.sweeper._target_.endswith("BasicSweeper"):
            raise SettingError(
                "hydra/sweeper cannot be changed: a sweep is a grid, so that it can be checked and resumed."
            )
        with hydra_errors():
            self.options = validated(SweepOptions, {name: plain(master[name]) for name in SweepOptions.model_fields})
        hardware = Hardware(remote_gpu(master))
        self.listed = JobList(compose_jobs(composer, overrides, master), hardware)
        self.store = Store(self.options.store)
        self.launcher = Launcher(composer, master, self.options, self.listed.jobs, hardware.gpus)
        self.jobs = self.listed.jobs
        self.runs = [self.store.run(job.name) for job in self.jobs]
        self.labels = labels([job.plain() for job in self.jobs])
        self.trained = 0
        width = None if sys.stdout.isatty() else 200
        self.console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)

    def label(self, job: Job) -> str:
        return f"{self.labels[job.condition]} seed={job.settings.seed}"

    def run(self) -> bool:
        """Train what is left, and say whether every run is finished."""
        todo = [
            self.with_threads(job)
            for job, run in zip(self.jobs, self.runs, strict=True)
            if self.options.force or not run.finished
        ]
        self.announce(todo)
        if todo:
            self.launcher.check(todo)
        if self.options.dry_run:
            self.list_jobs(todo)
            return True
        try:
            if todo:
                self.train(todo)
        except OSError as error:
            raise SettingError(
                f"store={self.options.store} cannot be written ({error}). Free space or choose another."
            ) from None
        except (SystemExit, KeyboardInterrupt):
            self.conclude()
            raise
        return self.conclude()

    def with_threads(self, job: Job) -> Job:
        """A partial run keeps the thread count that it started with, since rounding depends on it."""
        run = self.store.run(job.name)
        started_with = (
            run.read("run")["execution"]["threads"] if run.checkpoint.exists() and not self.options.force else None
        )
        threads = job.execution.threads or started_with or self.launcher.threads
        return replace(job, execution=job.execution.model_copy(update={"threads": threads}))

    def announce(self, todo: list[Job]) -> None:
        say = self.console.print
        for (benchmark, scale, data), description in self.listed.descriptions.items():
            dataset = self.listed.datasets[data]
            shortened = "" if scale == "full" else f", shortened to scale={scale}"
            say(f"Benchmark {benchmark} ({len(dataset.labels):,} images{shortened}): {description}.")
        for name, methods in self.listed.ignored.items():
            say(f"{name} has no effect on {', '.join(methods)}.")
        repeats = f" ({self.listed.repeats} more would repeat these)" if self.listed.repeats else ""
        where = ", ".join(sorted({f"{job.execution.device} in {job.settings.precision}" for job in todo}))
        say(
            f"Runs: {len(self.jobs)}{repeats}. Done: {len(self.jobs) - len(todo)}. To train: {len(todo)}"
            + (f", on {where}." if todo else ".")
        )

    def list_jobs(self, todo: list[Job]) -> None:
        seconds = self.launcher.estimate(todo)
        for job, run in zip(self.jobs, self.runs, strict=True):
            cost = f"  about {duration(seconds[job.name])}" if job.name in seconds else ""
            self.console.print(f"{run.status():8} {self.label(job)}{cost}")
        lanes = min(self.launcher.workers, len(todo)) or 1
        self.console.print(
            f"Estimated time: {duration(sum(seconds.values()) / lanes)}, with {lanes} at a time on this machine."
        )

    def train(self, todo: list[Job]) -> None:
        for job in todo:
            run = self.store.run(job.name)
            with suppress(Timeout), run.lock(wait=False):  # a locked run is being trained by another sweep
                if self.options.force:
                    run.set_aside()
                if not run.finished:
                    run.remove("failure", "progress")
                    run.write("run", job.plain())
        wandb = resolve_mode(self.options.wandb)
        self.launcher.worker = replace(self.launcher.worker, wandb=wandb)
        with watching({self.store.run(job.name): self.label(job) for job in todo}, self.console):
            self.launcher.run(todo)
        self.trained = len(todo)

    def conclude(self) -> bool:
        say = self.console.print
        say(
            closing_table({run: self.labels[job.condition] for job, run in zip(self.jobs, self.runs, strict=True)}),
            soft_wrap=False,
        )
        unfinished = [(job, run) for job, run in zip(self.jobs, self.runs, strict=True) if not run.finished]
        for job, run in unfinished:
            if failure := run.failure():
                say(f"FAILED {self.label(job)}: {failure}")
        if unfinished:
            say(
                f"Not finished: {len(unfinished)} of {len(self.runs)} runs. Repeat the command to resume or retry them."
            )
        say(f"Results: {self.store.root / 'runs'}")
        if self.options.wandb.mode != "disabled" and any(self.store.root.glob("wandb/offline-run-*")):
            say(
                f"W&B runs are stored offline. To upload them: wandb sync {shlex.quote(str(self.store.root / 'wandb'))}"
            )
        return not unfinished
