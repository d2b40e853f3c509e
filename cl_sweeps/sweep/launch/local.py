"""Train unfinished runs on this machine, until each has a result or a failure."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import get_reusable_executor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from cl_sweeps.errors import SettingError
from cl_sweeps.settings import SweepOptions
from cl_sweeps.store.job import Job
from cl_sweeps.sweep.launch import forks, process
from cl_sweeps.sweep.launch.cores import free_cores
from cl_sweeps.sweep.launch.options import LauncherOptions
from cl_sweeps.sweep.launch.worker import Worker

MAX_DEFAULT_WORKERS = 16
DIED = "its process died without an error message, as when the system runs out of memory"


class Launcher:
    """Trains in a pool of processes, or in this process if there is one worker."""

    def __init__(self, options: LauncherOptions, sweep: SweepOptions, worker: Worker) -> None:
        self.options = options
        self.sweep = sweep
        self.worker = worker
        self.store = worker.store
        self.workers = 1  # processes on this machine
        self.threads = 1  # for a run that does not set them
        self.runs_per_gpu = 1
        self.all_on_gpus = False
        self.pool_size = 1

    def asks_for_gpu(self) -> bool | None:
        """Whether a cluster's jobs will have a GPU; None if the runs stay on this machine."""
        return None

    def share_out(self, jobs: list[Job], gpus: tuple[int, ...]) -> None:
        """Divide the machine among all of the command's jobs, not those left, so that a resumed sweep is exact."""
        cores = cpu_count(only_physical_cores=True)
        self.worker = replace(self.worker, gpus=gpus)
        self.all_on_gpus = all(job.execution.device != "cpu" for job in jobs)
        if self.all_on_gpus:
            fastest = len(gpus)
            self.runs_per_gpu = min(self.sweep.runs_per_gpu, len(jobs))
        else:
            fastest = min(cores // max(job.execution.threads or 1 for job in jobs), MAX_DEFAULT_WORKERS)
        self.workers = min(self.workers_asked_for() or fastest or 1, len(jobs))
        self.threads = 1 if self.all_on_gpus else max(1, cores // self.workers)

    def cores(self, jobs: list[Job]) -> int:
        """For work that comes before the runs: the cores that they will have between them."""
        available = cpu_count(only_physical_cores=True)
        if self.all_on_gpus or not all(job.threads_fixed for job in jobs):
            return available
        return min(available, self.workers * max(job.execution.threads or 1 for job in jobs))

    def leave_busy_cores(self) -> str | None:
        """Lower the default of `threads` to what other processes leave free. Returns a notice if it did."""
        if self.threads == 1:
            return None
        usual = self.threads
        self.threads = max(1, free_cores(usual * self.workers) // self.workers)
        if self.threads == usual:
            return None
        return f"Other processes are busy, so new runs get threads={self.threads} instead of {usual}."

    def workers_asked_for(self) -> int | None:
        workers = self.sweep.workers
        if self.options.kind == "basic":
            self.options.refuse_all_but(())
            if workers not in (None, 1):
                raise self.options.without_effect(f"workers={workers}")
            return 1
        self.options.refuse_all_but(["n_jobs"])
        n_jobs = self.options.values["n_jobs"]
        if n_jobs == -1:
            return workers
        if n_jobs == 0 or workers not in (None, n_jobs):
            raise SettingError(f"hydra.launcher.n_jobs={n_jobs} would have no effect. Set only workers=, to 1 or more.")
        return n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs)  # to joblib, -2 is all cores but one

    def check(self, jobs: list[Job], meanwhile: Callable[[], None] = lambda: None) -> None:
        """Start the workers, and have them build the jobs: they must import torch anyway. Call it before the rest.

        `meanwhile` is called if there is time for it, which is while a server imports for the workers.
        """
        count = min(self.workers, len(jobs))
        # A pool of one would be this process, and a crash would then end the command.
        self.pool_size = 1 if self.workers == 1 else max(count, self.pool_size, 2)
        if forks.choose(wanted=self.pool_size > 1):
            meanwhile()
        kinds = by_kind({job.condition: job for job in jobs}.values())
        self.build(self.worker.check, [kinds[i::count] for i in range(count)])

    def estimate(self, jobs: list[Job]) -> dict[str, float]:
        """Seconds for each job, from its start. One job of each kind is timed."""
        kinds = by_kind(jobs)
        timed = self.build(self.worker.estimate, [alike[0] for alike in kinds])
        return {job.name: seconds for alike, seconds in zip(kinds, timed, strict=True) for job in alike}

    def build(self, function: Callable[[Any], Any], arguments: list[Any]) -> list[Any]:
        try:
            return self.in_pool(delayed(function)(argument) for argument in arguments)
        except TerminatedWorkerError:
            raise SettingError(
                "A worker process died while building the jobs. If memory ran out, lower workers= or backbone.width=. "
                "Otherwise look for a crash in your strategy or backbone."
            ) from None

    def in_pool(self, calls: Iterable[Any]) -> list[Any]:
        # joblib keeps its processes for as long as these arguments stay the same.
        pool = Parallel(
            n_jobs=self.pool_size,
            backend="loky",
            batch_size=1,
            max_nbytes=None,
            initializer=process.serve,
            initargs=(os.getpid(),),
        )
        return pool(calls)

    def run(self, jobs: list[Job]) -> None:
        while left := self.unsettled(jobs):
            self.advance(left)

    def unsettled(self, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if not self.store.run_of(job).settled]

    def under_way(self, job: Job) -> bool:
        """Whether a process is training it, or died while it was."""
        return self.store.run_of(job).has("progress")

    def advance(self, jobs: list[Job]) -> None:
        """Give each job one attempt, or wait for the sweep that has it."""
        if self.workers == 1:  # A run that kills this process ends the command. The next time, it goes last.
            jobs = sorted(jobs, key=self.under_way)
        try:
            had_room = self.train(jobs)
        except TerminatedWorkerError:
            self.find_culprits(jobs)
            return
        if not had_room:
            self.share_gpus_less()
        elif held_elsewhere := self.unsettled(jobs):
            with self.store.run_of(held_elsewhere[0]).lock(wait=True):
                pass

    def train(self, jobs: list[Job]) -> bool:
        """False if runs that shared a GPU ran out of its memory. They have not failed, and are left for later."""
        worker = replace(self.worker, runs_per_gpu=self.runs_per_gpu, shares_gpu=self.shares_gpus())
        # On GPUs, each worker keeps to its own, and takes whichever run of the whole list is next.
        queues = [jobs] * min(self.workers, len(jobs)) if self.all_on_gpus else [[job] for job in jobs]
        return all(self.in_pool(delayed(worker.train)(queue, number) for number, queue in enumerate(queues)))

    def shares_gpus(self) -> bool:
        """Whether a GPU may have to hold more than one run."""
        return self.runs_per_gpu > 1 or self.workers > self.workers_with_own_gpus()

    def workers_with_own_gpus(self) -> int:
        return max(len(self.worker.gpus), 1) if self.all_on_gpus else 1

    def share_gpus_less(self) -> None:
        if self.pool_size > 1:
            get_reusable_executor().shutdown()  # an idle worker holds on to GPU memory
        if self.runs_per_gpu > 1:
            self.runs_per_gpu //= 2
        else:
            self.workers = self.pool_size = max(self.workers // 2, self.workers_with_own_gpus())

    def find_culprits(self, jobs: list[Job]) -> None:
        """A worker died, and the pool killed the rest. Run each job that was under way alone, to find the cause."""
        suspects = list(filter(self.under_way, jobs))
        if not suspects:
            raise SettingError("A worker process died between runs. If memory ran out, lower workers=.")
        for job in self.unsettled(suspects):
            try:
                self.train([job])
            except TerminatedWorkerError:
                self.store.run_of(job).give_up(DIED)


def by_kind(jobs: Iterable[Job]) -> list[list[Job]]:
    kinds = defaultdict(list)
    for job in jobs:
        kinds[job.kind].append(job)
    return list(kinds.values())
