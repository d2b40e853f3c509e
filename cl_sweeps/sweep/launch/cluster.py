"""Submit each run as a job of its own through submitit, and follow it until it has left the queue."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

import submitit
from filelock import FileLock, Timeout

from cl_sweeps.files import require_locks
from cl_sweeps.store.job import Job
from cl_sweeps.sweep.launch import process
from cl_sweeps.sweep.launch.local import Launcher, by_kind
from cl_sweeps.sweep.launch.signals import stopping_on_signals
from cl_sweeps.sweep.launch.worker import Worker

POLL_SECONDS = 1.0
COMMON = ("timeout_min", "cpus_per_task", "gpus_per_node", "mem_gb", "name", "stderr_to_stdout", "tasks_per_node")
# Python's exceptions and Slurm's errors, but not srun's bare report of an exit code.
CAUSE = re.compile(r"^[\w.]*(Error|Exception)\b|^slurmstepd.*: error|^srun: (fatal|error: (?!.*exit code))")


class Task(submitit.helpers.Checkpointable):
    """What a job runs. submitit requeues a Checkpointable when it is pre-empted or nears its time limit."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker

    def __call__(self, job: Job) -> None:
        process.claim()
        os.environ.pop("WANDB_SERVICE", None)  # a socket on the login node, if the command has used W&B there
        require_locks(self.worker.store.root)  # a node may mount the store otherwise than the login node does
        with stopping_on_signals():
            self.worker.train([job])


class Cluster(Launcher):
    """With submitit's local executor, the cluster is this machine. `Slurm` replaces what differs for a real one."""

    queue_seconds = 0.0  # between looks at the queue

    def asks_for_gpu(self) -> bool:
        return bool(self.options.values["gpus_per_node"])

    def share_out(self, jobs: list[Job], gpus: tuple[int, ...]) -> None:
        self.jobs = jobs
        self.submitted: dict[str, submitit.Job[Any]] = {}  # by this command, under their runs' names
        self.read_options()

    def read_options(self) -> None:
        self.options.refuse_all_but([*COMMON, "submitit_folder"])
        self.threads = self.options.values["cpus_per_task"] or 1

    def leave_busy_cores(self) -> None:
        """A job's cores are its own."""

    def estimate(self, jobs: list[Job]) -> dict[str, float]:
        """The cluster's GPUs cannot be timed from here, so their runs are estimated from finished ones."""
        seconds = super().estimate([job for job in jobs if job.execution.device == "cpu"])
        wanted = {job.name for job in jobs} - seconds.keys()
        for alike in by_kind(self.jobs):
            runs = [self.store.run_of(job) for job in alike]
            if times := [sum(run.result()["times"].values()) for run in runs if run.finished]:
                seconds |= dict.fromkeys(wanted & {run.name for run in runs}, fmean(times))
        return seconds

    def run(self, jobs: list[Job]) -> None:
        self.submitted = {}  # a promoted trial gets a new job under the same name
        try:
            super().run(jobs)
        except (KeyboardInterrupt, SystemExit):
            # Only this command's jobs: another command may be waiting for the rest.
            self.cancel([self.submitted[job.name] for job in self.unsettled(jobs) if job.name in self.submitted])
            raise

    def advance(self, jobs: list[Job]) -> None:
        """Look at the queue once: fail this command's jobs that left it early, and submit the runs that have none."""
        with FileLock(self.store.root / "submit.lock"):
            queued = self.queued(jobs)
            absent = [job for job in self.unsettled(jobs) if job.name not in queued and not self.busy(job)]
            for job in absent:
                if own := self.submitted.get(job.name):
                    self.store.run_of(job).give_up(
                        f"job {own.job_id} ended without a result: it was cancelled, crashed, or ran out of memory "
                        f"or time{last_words(own)}. Its logs are in {own.paths.folder}"
                    )
            self.submit([job for job in absent if job.name not in self.submitted])
        next_look = time.monotonic() + self.queue_seconds
        while jobs := self.unsettled(jobs):
            time.sleep(POLL_SECONDS)
            if time.monotonic() >= next_look:
                return

    def busy(self, job: Job) -> bool:
        with suppress(Timeout), self.store.run_of(job).lock(wait=False):
            return False
        return True

    def hand_over(self, executor: submitit.Executor, jobs: list[Job]) -> None:
        submitted = executor.map_array(Task(self.worker), jobs)
        self.submitted.update(zip([job.name for job in jobs], submitted, strict=True))

    def queued(self, jobs: list[Job]) -> set[str]:
        """The names of the runs whose job is waiting or running."""
        return {name for name, job in self.submitted.items() if not job.done()}

    def submit(self, jobs: list[Job]) -> None:
        """Submit as many of the jobs as there is room for."""
        if self.sweep.workers:
            jobs = jobs[: self.sweep.workers - len(self.queued(jobs))]
        if jobs:
            values = self.options.values
            executor = submitit.AutoExecutor(values["submitit_folder"], cluster="local")
            executor.update_parameters(**{name: values[name] for name in COMMON})
            self.hand_over(executor, jobs)

    def cancel(self, jobs: Sequence[submitit.Job[Any]]) -> None:
        for job in jobs:
            job.cancel()
        for job in jobs:
            job.wait()


def last_words(job: submitit.Job[Any]) -> str:
    """The last line of its log that gives a cause, in brackets."""
    with suppress(OSError):
        for line in reversed(job.paths.stderr.read_text(errors="replace").splitlines()):
            if CAUSE.search(line):
                return f" ({line.strip()[:300]})"
    return ""
