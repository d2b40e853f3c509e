"""One command, from its overrides to its closing table."""

import errno
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module

from filelock import Timeout

from cl_sweeps.config.loaded import hydra_errors, plain
from cl_sweeps.config.request import Request
from cl_sweeps.errors import SettingError
from cl_sweeps.files import require_locks
from cl_sweeps.store.job import Job
from cl_sweeps.store.layout import Run, Store
from cl_sweeps.sweep import checks, encoding
from cl_sweeps.sweep.console import notices
from cl_sweeps.sweep.console.progress import Output, duration, watching
from cl_sweeps.sweep.console.table import closing_table
from cl_sweeps.sweep.hardware import Hardware
from cl_sweeps.sweep.jobs import JobList
from cl_sweeps.sweep.launch.imports import quick_imports
from cl_sweeps.sweep.launch.local import Launcher
from cl_sweeps.sweep.launch.options import LauncherOptions
from cl_sweeps.sweep.launch.signals import stopping_on_signals
from cl_sweeps.sweep.launch.worker import Worker
from cl_sweeps.tracking.destination import Destination, settle
from cl_sweeps.tracking.tracker import Mirror, Tracker, is_cut_short, sync_command, withdraw


class Sweep:
    """Constructing it validates every job's settings and data, and writes nothing to the store."""

    def __init__(self, request: Request) -> None:
        self.options, self.multirun = request.options, request.multirun
        self.store = Store(self.options.store)
        self.launcher = make_launcher(request, self.store)
        self.hardware = Hardware(self.launcher.asks_for_gpu())
        self.listed = self.list_first_jobs(request)
        self.introduction = [*self.hardware.notices(), *notices.on_inputs(self.listed)]
        self.share_out(self.jobs)
        self.begun: set[str] = set()  # the jobs that this command has made ready
        self.mirrors: dict[bool, Mirror] = {}
        self.trained = 0
        self.later_imports: list[str] = []  # modules that the caller will need once the sweep has run
        self.console = Output()

    def list_first_jobs(self, request: Request) -> JobList:
        return JobList(request.jobs, self.hardware)

    def share_out(self, jobs: list[Job]) -> None:
        on_any_gpu = any(job.execution.device == "cuda" for job in jobs)
        self.launcher.share_out(jobs, self.hardware.gpus if on_any_gpu else ())

    @property
    def jobs(self) -> list[Job]:
        return self.listed.jobs

    @property
    def runs(self) -> list[Run]:
        return [self.store.run_of(job) for job in self.jobs]

    @property
    def labels(self) -> dict[str, str]:
        """By condition."""
        return self.listed.labels

    def label(self, job: Job) -> str:
        return f"{self.labels[job.condition]} seed={job.settings.seed}"

    def run(self) -> bool:
        """Train what is left, and say whether every run is finished."""
        try:
            with stopping_on_signals():
                for line in self.introduction:
                    self.console.print(line)
                return self.carry_out()
        except OSError as error:
            remedy = "Free some space, or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose"
            raise SettingError(
                f"store={self.options.store} cannot be used ({error}). {remedy} another folder."
            ) from None

    def carry_out(self) -> bool:
        todo = self.plan()
        if self.options.dry_run:
            self.list_jobs(todo)
            return True
        try:
            self.complete(todo)
        finally:
            self.conclude()
        return all(run.finished for run in self.runs)

    def plan(self) -> list[Job]:
        """Find the jobs that are left, tell the user, and check that each can be trained."""
        checks.stored_runs(self.listed, self.store, self.options)
        todo = self.unfinished(self.jobs)
        if any(job.execution.threads is None for job in todo) and (notice := self.launcher.leave_busy_cores()):
            self.console.print(notice)
        todo = [self.with_threads(job) for job in todo]
        for line in notices.on_runs(self.listed, todo, self.store, force=self.options.force):
            self.console.print(line)
        if todo:
            self.check(todo)
        return todo

    def check(self, jobs: list[Job]) -> None:
        if not self.options.dry_run:
            self.store.root.mkdir(parents=True, exist_ok=True)
            require_locks(self.store.root)
        self.launcher.check(jobs, meanwhile=self.import_ahead)

    def import_ahead(self) -> None:
        """Import what this process needs later, while it would only wait for its workers."""
        if self.options.dry_run:
            return
        with quick_imports():
            _ = self.destination  # it imports W&B
            for module in self.later_imports:
                with suppress(Exception):  # whoever needs the module reports that
                    import_module(module)

    def is_forced(self, job: Job) -> bool:
        """Whether it is to start again. A search comes back to a trial, which starts again only the first time."""
        return self.options.force and job.name not in self.begun

    def unfinished(self, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if self.is_forced(job) or not self.store.run_of(job).finished]

    def with_threads(self, job: Job) -> Job:
        """A partial run keeps the thread count that it started with, since rounding depends on it."""
        before = {} if self.is_forced(job) else notices.started_with(self.store.run_of(job))
        kept = before.get("threads") if before.get("device") == job.execution.device else None
        threads = job.execution.threads or kept or self.launcher.threads
        execution = job.execution.model_copy(update={"threads": threads})
        return replace(job, execution=execution, threads_fixed=job.execution.threads is not None)

    def list_jobs(self, todo: list[Job]) -> None:
        say = self.console.print
        seconds = self.launcher.estimate(todo) if todo else {}
        for job, run in zip(self.jobs, self.runs, strict=True):
            cost = f"  about {duration(seconds[job.name])}" if job.name in seconds else ""
            say(f"{run.status():8} {self.label(job)}{cost}")
        if seconds or not todo:
            lanes = min(self.launcher.workers, len(todo)) or 1
            say(f"Estimated time: {duration(sum(seconds.values()) / lanes)}, with {lanes} at a time.")
        if unknown := len(todo) - len(seconds):
            say(f"No estimate for {unknown} of the runs: they need the cluster's GPUs. Finish one seed to get one.")
        if any(job.encoder for job in todo):
            say(f"The estimate leaves out closed-form fits, and encoding {encoding.count_missing(todo):,} images.")

    def complete(self, todo: list[Job]) -> None:
        encoding.store_encoders(self.jobs, self.store.root)
        if todo:
            self.train(todo, [self.label(job) for job in todo])
        for job in self.jobs:
            self.tidy(job)

    def train(self, todo: list[Job], labels: list[str]) -> None:
        """Until each job is finished or has failed."""
        self.launcher.worker = replace(self.launcher.worker, mirror=self.mirror_for(todo[0]))
        if self.launcher.asks_for_gpu() is None:  # the runs stay on this machine
            encoding.encode(todo, self.hardware.gpus, self.launcher.cores(todo), self.console)
        runs = [self.store.run_of(job) for job in todo]
        before = wandb_ids(runs)
        for job in todo:
            self.make_ready(job)
        withdraw(self.store, before - wandb_ids(runs))
        with watching(dict(zip(runs, labels, strict=True)), self.console):
            self.launcher.run(todo)
        self.trained += len(todo)

    @cached_property
    def destination(self) -> Destination | None:
        """None if the sweep is not mirrored to W&B."""
        return settle(self.options.wandb)

    def mirror_for(self, job: Job) -> Mirror | None:
        """Trials have a mirror of their own, since they are no part of the sweep's summary."""
        is_trial = job.until is not None
        if self.destination is not None and is_trial not in self.mirrors:
            labels = {} if is_trial else {one.name: self.labels[one.condition] for one in self.jobs}
            self.mirrors[is_trial] = Mirror.open(self.store, self.destination, labels)
        return self.mirrors.get(is_trial)

    def make_ready(self, job: Job) -> None:
        run = self.store.run_of(job)
        # An unfinished run that is locked is being trained by another sweep. Other locks are held briefly.
        with suppress(Timeout), run.lock(wait=run.settled):
            if self.is_forced(job):
                run.set_aside()
            run.remove("failure")
            if not run.finished and not run.checkpoint.exists():
                run.write("run", job.plain())
        self.begun.add(job.name)

    def tidy(self, job: Job) -> None:
        """A process that is killed just after writing a result leaves its checkpoint, and its W&B run cut short."""
        run = self.store.run_of(job)
        if run.finished and (run.has("progress") or is_cut_short(run)):
            with suppress(OSError), run.lock(wait=True):  # a store that is read-only can still be shown
                if run.finished:
                    run.prune()
                if is_cut_short(run) and (mirror := self.mirror_for(job)):
                    Tracker(mirror, run, job.public()).finish()

    def shortfalls(self) -> list[str]:
        """Why `run` returned False."""
        return [f"{run.name}: {run.failure() or 'not finished'}" for run in self.runs if not run.finished]

    def conclude(self) -> None:
        say = self.console.print
        runs = list(zip(self.jobs, self.runs, strict=True))
        say(closing_table({run: self.labels[job.condition] for job, run in runs}), soft_wrap=False)
        unfinished = [(job, run) for job, run in runs if not run.finished]
        for job, run in unfinished:
            if failure := run.failure():
                say(f"FAILED {self.label(job)}: {failure}")
        if unfinished:
            say(f"Not finished: {len(unfinished)} of {len(runs)} runs. Repeat the command to resume or retry them.")
        say(f"Results: {self.store.root / 'runs'}")
        if self.options.wandb.mode == "disabled":
            return
        if missing := sum(is_cut_short(run) for run in self.runs):
            say(f"W&B does not have all of {missing} of the finished runs. Repeat the command to write them again.")
        if command := sync_command(self.store):
            say(f"W&B runs are stored offline. To upload them: {command}")


def wandb_ids(runs: list[Run]) -> set[str]:
    return {run_id for run in runs if (run_id := run.peek("wandb").get("id"))}


def make_launcher(request: Request, store: Store) -> Launcher:
    with hydra_errors():
        options = LauncherOptions.read(plain(request.master.hydra.launcher), request.overrides)
    worker = Worker(store, request.import_paths)
    if options.kind == "slurm":  # submitit is imported only for a cluster
        from cl_sweeps.sweep.launch.slurm import Slurm

        return Slurm(options, request.options, worker)
    if options.kind == "submitit_local":
        from cl_sweeps.sweep.launch.cluster import Cluster

        return Cluster(options, request.options, worker)
    return Launcher(options, request.options, worker)
