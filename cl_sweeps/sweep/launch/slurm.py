"""Slurm as the cluster: job arrays within the site's limits, followed with squeue."""

import io
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from cl_sweeps.errors import SettingError
from cl_sweeps.store.job import Job
from cl_sweeps.sweep.launch.cluster import COMMON, Cluster
from cl_sweeps.sweep.launch.sbatch import JobRequest

log = logging.getLogger(__name__)

ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001
# Those of squeue's reasons for waiting that do not pass as other jobs end.
STUCK = re.compile(r"^Partition|^Invalid|PerJob|[Hh]eld|NotAllowed|BadConstraints|NeverSatisfied|ReqNodeNotAvail")


class Queued(NamedTuple):
    cluster: str | None
    reason: str  # why the job waits


class Slurm(Cluster):
    queue_seconds = 15.0

    @cached_property
    def request(self) -> JobRequest:
        return JobRequest(self.options)

    def asks_for_gpu(self) -> bool:
        return any(self.request.gpu_counts())

    def read_options(self) -> None:
        self.threads = self.request.threads
        self.queue: dict[str, Queued] | None = None  # the user's jobs at the last look
        self.reasons_told: set[str] = set()
        self.full_at: int | None = None  # how many of them were queued when the site took no more
        if self.sweep.workers:
            if "array_parallelism" in self.options.typed:
                raise SettingError("workers= sets hydra.launcher.array_parallelism. Give only one of them.")
            self.request.values["array_parallelism"] = self.sweep.workers
        folder = Path(self.request.values["submitit_folder"]).expanduser().absolute()
        if "%" in str(folder).removesuffix("%j"):
            raise SettingError(
                f"Slurm would read the % in {folder} as a pattern. "
                "Choose another store=, or set 'hydra.launcher.submitit_folder=\"<folder>/%j\"'."
            )
        if not self.sweep.dry_run:
            for command in ("sbatch", "squeue", "srun"):
                if not shutil.which(command):
                    raise SettingError(
                        f"hydra/launcher=slurm needs Slurm's commands, but {command} is not on the PATH."
                    )
            self.executor = self.make_executor()

    def make_executor(self) -> submitit.Executor:
        values: dict[str, Any] = self.request.values | {
            "additional_parameters": self.request.extra,
            "srun_args": self.request.srun_arguments,
        }
        executor = submitit.AutoExecutor(
            values.pop("submitit_folder"), cluster="slurm", slurm_max_num_timeout=values.pop("max_num_timeout", 0)
        )
        try:
            executor.update_parameters(
                **{name if name in (*COMMON, "nodes") else f"slurm_{name}": value for name, value in values.items()}
            )
        except NameError as error:
            raise SettingError(
                f"submitit does not know a hydra.launcher option: {str(error).partition(' for executor')[0]}. "
                "Give sbatch's own options as +hydra.launcher.additional_parameters.<name>=<value>."
            ) from None
        return executor

    def queued(self, jobs: list[Job]) -> set[str]:
        records = {job.name: self.store.run_of(job).peek("slurm") for job in jobs}
        clusters = {self.request.clusters, *(record.get("clusters") for record in records.values() if record)}
        try:
            self.queue = {job: entry for names in clusters for job, entry in squeue(names).items()}
        except subprocess.CalledProcessError as error:
            if self.queue is not None:  # it has answered before, so ask again later
                return set(records)
            raise SettingError(
                f"squeue fails ({one_line(error.stderr)}), so it is not known which runs are queued. Try again later."
            ) from None
        ids = {name: record["id"] for name, record in records.items() if record.get("id") in self.queue}
        for job_id in ids.values():
            self.tell_if_stuck(job_id, self.queue[job_id].reason)
        return set(ids)

    def tell_if_stuck(self, job_id: str, reason: str) -> None:
        """Slurm accepts jobs that it cannot start, such as those above their partition's time limit."""
        if STUCK.search(reason) and reason not in self.reasons_told:
            self.reasons_told.add(reason)
            log.warning(
                "Slurm cannot start job %s (%s). Unless the site changes that, cancel the jobs and change the "
                "hydra.launcher settings.",
                job_id,
                reason,
            )

    def submit(self, jobs: list[Job]) -> None:
        """A site limits the size of an array and a user's queued jobs. Halve an array until it is taken."""
        in_queue = len(self.queue or ())
        size = ARRAY_SIZE if self.full_at is None else min(self.full_at - in_queue, ARRAY_SIZE)
        while jobs and size > 0:
            array = jobs[:size]
            refusal = self.submit_array(array)
            if refusal is None:
                jobs, in_queue = jobs[size:], in_queue + len(array)
            elif len(array) > 1 and (is_submit_limit(refusal) or "job array" in refusal.lower()):
                size = len(array) // 2
            elif in_queue and (is_submit_limit(refusal) or self.submitted):
                self.full_at = in_queue  # the rest are submitted as the queue empties
                return
            else:
                raise SettingError(f"Slurm refused the jobs ({refusal}). Change the hydra.launcher settings.")

    def submit_array(self, jobs: list[Job]) -> str | None:
        """Returns what sbatch said, if it refused."""
        try:
            with self.request.environment(), redirect_stderr(io.StringIO()):  # submitit prints a refusal too
                self.hand_over(self.executor, jobs)
        except (FailedJobError, FailedSubmissionError) as error:
            return one_line(str(error))
        for job in jobs:
            record = {"id": self.submitted[job.name].job_id, "clusters": self.request.clusters}
            self.store.run_of(job).write("slurm", record)
        return None

    def cancel(self, jobs: Sequence[submitit.Job[Any]]) -> None:
        """In one call for each cluster, or the queue would start each next job as the last is cancelled."""
        clusters = self.request.clusters
        several = clusters is not None and ("," in clusters or clusters == "all")  # scancel takes only one
        homes = {job.job_id: clusters for job in jobs}
        if several:
            with suppress(subprocess.CalledProcessError):
                homes = {job: entry.cluster for job, entry in squeue(clusters).items() if job in homes}
        for cluster in set(homes.values()):
            slurm_command(["scancel", "--quiet", *(job for job in homes if homes[job] == cluster)], cluster)


def slurm_command(command: list[str], clusters: str | None) -> subprocess.CompletedProcess[str]:
    """Run it without the user's standing filters, such as SQUEUE_PARTITION, which would hide jobs."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    if clusters:
        command = [command[0], f"--clusters={clusters}", *command[1:]]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def squeue(clusters: str | None) -> dict[str, Queued]:
    """The user's waiting and running jobs, by id. submitit would ask sacct, which lags behind."""
    answer = slurm_command(["squeue", "--me", "--all", "--array", "--format=%i %r"], clusters)
    answer.check_returncode()
    jobs, cluster = {}, None
    for line in map(str.strip, answer.stdout.splitlines()):
        if line.startswith("CLUSTER:"):
            cluster = line.split()[1]
        elif line[:1].isdigit():
            job, _, reason = line.partition(" ")
            jobs[job] = Queued(cluster, reason)
    return jobs


def is_submit_limit(refusal: str) -> bool:
    """Slurm has one sentence for all limits. Most sites also name the limit, as in QOSMaxSubmitJobPerUserLimit."""
    if named := re.findall(r"\b(?:QOS|Assoc|Max)[A-Z]\w+", refusal):
        return any("Submit" in limit for limit in named)
    return "submit limit" in refusal


def one_line(text: str) -> str:
    return " ".join(text.split())
