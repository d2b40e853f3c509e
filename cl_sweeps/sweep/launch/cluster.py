"""Submit runs through Hydra's submitit launchers, and follow each job until it has left the queue."""

import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any
from unittest.mock import patch

import submitit
from filelock import FileLock, Timeout
from omegaconf import DictConfig

from cl_sweeps.errors import SettingError
from cl_sweeps.settings import SweepOptions
from cl_sweeps.store.job import Job
from cl_sweeps.sweep.launch.local import Launcher, by_kind

ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001
POLL_SECONDS = 1
QUEUE_SECONDS = 15  # between questions to Slurm's controller


def asks_for_gpu(launcher: DictConfig) -> bool:
    return bool(launcher.gpus_per_node or launcher.get("gpus_per_task") or "gpu" in (launcher.get("gres") or ""))


class Cluster(Launcher):
    """Hydra's launcher would wait itself, give up at the first failed job, and cancel none. So it only submits."""

    def share_out(self, options: SweepOptions, jobs: list[Job]) -> None:
        launcher = self.config.hydra.launcher
        self.jobs = jobs
        self.slurm = launcher._target_.endswith("SlurmLauncher")
        self.threads = launcher.cpus_per_task or 1
        self.worker = replace(self.worker, submitted=True)
        self.submitted: dict[str, submitit.Job[Any]] = {}  # by this command, under their runs' names
        if self.slurm and options.workers:
            launcher.array_parallelism = options.workers
        if self.slurm and not options.dry_run and not shutil.which("sbatch"):
            raise SettingError("hydra/launcher=slurm needs Slurm's commands, but sbatch is not on the PATH.")
        if "%" in launcher.submitit_folder.removesuffix("%j"):
            raise SettingError(
                f"Slurm would read the % in {launcher.submitit_folder} as a pattern. "
                "Choose another store=, or set 'hydra.launcher.submitit_folder=\"<folder>/%j\"'."
            )

    def estimate(self, jobs: list[Job]) -> dict[str, float]:
        """The cluster's GPUs cannot be timed from here, so their runs are estimated from finished ones."""
        seconds = super().estimate([job for job in jobs if job.execution.device == "cpu"])
        wanted = {job.name for job in jobs} - seconds.keys()
        for alike in by_kind(self.jobs):
            runs = [self.store.run(job.name) for job in alike]
            if times := [sum(run.result()["times"].values()) for run in runs if run.finished]:
                seconds |= dict.fromkeys(wanted & {run.name for run in runs}, fmean(times))
        return seconds

    def advance(self, jobs: list[Job]) -> None:
        """Submit the jobs that are in no queue, and return once the sweep is over or another command's job has left."""
        try:
            with FileLock(self.store.root / "submit.lock"):
                if (queued := self.queued(jobs)) is None:
                    raise SettingError("squeue fails, so it is not known which runs are queued. Try again later.")
                self.submit([job for job in self.unsettled(jobs) if job.name not in queued and not self.busy(job)])
            self.follow(jobs)
        except BaseException:
            self.cancel()
            raise

    def submit(self, jobs: list[Job]) -> None:
        map_array = submitit.AutoExecutor.map_array

        def submit_only(*arguments: Any) -> list[Any]:
            self.submitted.update(zip(names, map_array(*arguments), strict=True))
            return []

        for start in range(0, len(jobs), ARRAY_SIZE):
            names = [job.name for job in jobs[start : start + ARRAY_SIZE]]
            try:
                with patch.object(submitit.AutoExecutor, "map_array", submit_only):
                    self.launch(self.worker, jobs[start : start + ARRAY_SIZE])
            except submitit.core.utils.FailedJobError as error:
                raise SettingError(
                    f"Slurm refused the jobs ({' '.join(str(error).split())}). Change the hydra.launcher settings."
                ) from None
            for name in names if self.slurm else ():
                self.store.run(name).write("slurm", {"id": self.submitted[name].job_id})

    def queued(self, jobs: list[Job]) -> set[str] | None:
        """The runs whose job is waiting or running, or None if Slurm does not answer."""
        if not self.slurm:
            return {name for name, job in self.submitted.items() if not job.done()}
        # submitit asks sacct, which needs an accounting database and lags behind the queue.
        command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
        answer = subprocess.run(command, capture_output=True, text=True)
        ids = set(answer.stdout.split())
        queued = {job.name for job in jobs if self.store.run(job.name).peek("slurm").get("id") in ids}
        return None if answer.returncode else queued

    def busy(self, job: Job) -> bool:
        with suppress(Timeout), self.store.run(job.name).lock(wait=False):
            return False
        return True

    def follow(self, jobs: list[Job]) -> None:
        asked = time.monotonic()
        while jobs := self.unsettled(jobs):
            time.sleep(POLL_SECONDS)
            if self.slurm and time.monotonic() - asked < QUEUE_SECONDS:
                continue
            asked, queued = time.monotonic(), self.queued(jobs)
            gone = [job for job in self.unsettled(jobs) if queued is not None and job.name not in queued]
            for job in gone:
                if own := self.submitted.get(job.name):
                    self.store.run(job.name).give_up(
                        f"job {own.job_id} ended without a result: it was cancelled, crashed, or ran out of memory "
                        f"or time. Its logs are in {own.paths.folder}"
                    )
                elif not self.busy(job):
                    return

    def cancel(self) -> None:
        """Only this command's jobs: another command may be waiting for the rest."""
        jobs = [job for name, job in self.submitted.items() if not self.store.run(name).settled]
        if self.slurm and jobs:  # in one call, or the queue would start each next job as the last is cancelled
            subprocess.run(["scancel", "--quiet", *(job.job_id for job in jobs)])
            return
        for job in jobs:
            job.cancel()
        for job in jobs:
            job.wait()
