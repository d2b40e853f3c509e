"""Hand unfinished runs to Hydra's launcher, until each has a result or a failure."""

import copy
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky.process_executor import TerminatedWorkerError
from omegaconf import DictConfig

from cl_sweeps.config.composer import Composer, hydra_errors, key_of, quoted
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import SweepOptions
from cl_sweeps.store.job import Job
from cl_sweeps.store.layout import Store
from cl_sweeps.sweep.hardware import Hardware
from cl_sweeps.sweep.launch import process
from cl_sweeps.sweep.launch.worker import Worker

MAX_DEFAULT_WORKERS = 16
DIED = "its process died without an error message, as when the system runs out of memory"


class ForgetConfigs(Callback):
    """Hydra would keep two copies of each job's configuration until the sweep ends."""

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        job_return.cfg = job_return.hydra_cfg = job_return.overrides = None


class Launcher:
    """Trains on this machine: in a pool of processes, or in this process if there is one worker."""

    def __init__(
        self, composer: Composer, master: DictConfig, options: SweepOptions, jobs: list[Job], hardware: Hardware
    ) -> None:
        self.store = Store(options.store)
        self.config = copy.deepcopy(master)
        self.folder = str(self.store.root).replace("${", r"\${")  # Hydra makes it, and knows no ~
        self.config.hydra.sweep.dir = self.folder
        self.context = HydraContext(config_loader=composer.hydra.config_loader, callbacks=Callbacks(master))
        self.context.callbacks.callbacks.insert(0, ForgetConfigs())  # a job's end reaches the first one last
        devices = {job.execution.device for job in jobs}
        self.worker = Worker(
            self.store, options.wandb, composer.import_paths, hardware.gpus if "cuda" in devices else 0
        )
        self.workers, self.threads, self.runs_per_gpu, self.shares_gpus = 1, 1, 1, False
        self.pool: dict[str, Any] = {}
        self.share_out(options, jobs)

    def share_out(self, options: SweepOptions, jobs: list[Job]) -> None:
        """Threads follow from all of the command's jobs, not from those left, so that a resumed sweep is exact."""
        launcher = self.config.hydra.launcher
        cores = cpu_count(only_physical_cores=True)
        self.shares_gpus = all(job.execution.device != "cpu" for job in jobs)
        if self.shares_gpus:
            fastest = self.worker.gpus
            self.runs_per_gpu = min(options.runs_per_gpu, len(jobs))
        else:
            fastest = min(cores // max(job.execution.threads or 1 for job in jobs), MAX_DEFAULT_WORKERS)
        if launcher._target_.endswith("JoblibLauncher"):
            self.workers = min(options.workers or max(launcher.n_jobs, 0) or fastest or 1, len(jobs))
        self.threads = 1 if self.shares_gpus else max(1, cores // self.workers)

    def check(self, jobs: list[Job]) -> None:
        """Start the workers, and have them build the jobs: they must import torch anyway. Call it before the rest."""
        count = min(self.workers, len(jobs))
        # joblib keeps its processes for as long as these arguments stay the same. With n_jobs=1 it starts none.
        self.pool = {"n_jobs": max(count, min(self.workers, 2)), "batch_size": 1, "max_nbytes": None}
        self.pool |= {"backend": "loky", "initializer": process.serve, "initargs": (os.getpid(),)}
        kinds = by_kind({job.condition: job for job in jobs}.values())
        self.map(self.worker.check, [kinds[i::count] for i in range(count)])

    def estimate(self, jobs: list[Job]) -> dict[str, float]:
        """Seconds for each job, from its start. One job of each kind is timed."""
        kinds = by_kind(jobs)
        timed = self.map(self.worker.estimate, [alike[0] for alike in kinds])
        return {job.name: seconds for alike, seconds in zip(kinds, timed, strict=True) for job in alike}

    def map(self, function: Callable[[Any], Any], arguments: list[Any]) -> list[Any]:
        try:
            return Parallel(**self.pool)(map(delayed(function), arguments))
        except TerminatedWorkerError:
            raise SettingError(
                "A worker process died while building the jobs. If memory ran out, lower workers= or backbone.width=. "
                "Otherwise look for a crash in your strategy or backbone."
            ) from None

    def run(self, jobs: list[Job]) -> None:
        self.context.callbacks.on_multirun_start(config=self.config, config_name="config")
        while left := self.unsettled(jobs):
            self.advance(left)
        self.context.callbacks.on_multirun_end(config=self.config, config_name="config")

    def unsettled(self, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if not self.store.run(job.name).settled]

    def under_way(self, job: Job) -> bool:
        """Whether a process is training it, or died while it was."""
        return self.store.run(job.name).has("progress")

    def advance(self, jobs: list[Job]) -> None:
        try:
            # With one worker, a run that kills its process ends the command. The next time, it goes last.
            self.train(sorted(jobs, key=self.under_way) if self.workers == 1 else jobs)
        except TerminatedWorkerError:
            self.find_culprits(jobs)
        else:
            for job in self.unsettled(jobs)[:1]:  # another sweep holds it
                with self.store.run(job.name).lock(wait=True):
                    pass

    def train(self, jobs: list[Job]) -> None:
        worker = self.worker
        if self.shares_gpus:
            worker = replace(worker, queue=tuple(jobs), runs_per_gpu=self.runs_per_gpu)
            jobs = jobs[: self.workers]
        for outcome in self.launch(worker, jobs):
            _ = outcome.return_value  # raises what the worker raised

    def launch(self, worker: Worker, jobs: list[Job]) -> Sequence[JobReturn]:
        launcher: Any = Plugins.instance().instantiate_launcher(self.context, worker, self.config)
        if hasattr(launcher, "joblib"):
            launcher.joblib = dict(self.pool)
        folder = f"hydra.sweep.dir={quoted(self.folder)}"
        tasks = [
            [*(item for item in job.overrides if key_of(item) != "store"), folder, f"+encoded_job='{job.encode()}'"]
            for job in jobs
        ]
        with hydra_errors():
            return launcher.launch(tasks, initial_job_idx=0)

    def find_culprits(self, jobs: list[Job]) -> None:
        """A worker died, and the pool killed the rest. Run each job that was under way alone, to find the cause."""
        suspects = list(filter(self.under_way, self.unsettled(jobs)))
        if not suspects:
            raise SettingError("A worker process died between runs. If memory ran out, lower workers=.")
        for job in suspects:
            try:
                self.train([job])
            except TerminatedWorkerError:
                self.store.run(job.name).give_up(DIED)


def by_kind(jobs: Iterable[Job]) -> list[list[Job]]:
    kinds = defaultdict(list)
    for job in jobs:
        kinds[job.kind].append(job)
    return list(kinds.values())
