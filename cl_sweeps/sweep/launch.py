"""Hand unfinished runs to Hydra's launcher, until each has a result or a failure."""

import copy
import os
from contextlib import suppress
from dataclasses import replace

from filelock import Timeout
from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky.process_executor import TerminatedWorkerError
from omegaconf import DictConfig, OmegaConf

from cl_sweeps.errors import SettingError
from cl_sweeps.settings import SweepOptions
from cl_sweeps.sweep.code import targets
from cl_sweeps.sweep.composer import Composer
from cl_sweeps.sweep.jobs import Job
from cl_sweeps.sweep.store import Run, Store
from cl_sweeps.sweep.worker import Worker

MAX_DEFAULT_WORKERS = 16
DIED = "its process died without an error message, as when the system runs out of memory or time"


def remote_gpu(master: DictConfig) -> bool | None:
    """Whether Slurm jobs ask for a GPU; None for a launcher that stays on this machine."""
    launcher = master.hydra.launcher
    if not launcher._target_.endswith("SlurmLauncher"):
        return None
    return bool(launcher.gpus_per_node or launcher.gpus_per_task or "gpu" in (launcher.gres or ""))


class Launcher:
    def __init__(
        self, composer: Composer, master: DictConfig, options: SweepOptions, jobs: list[Job], gpus: int
    ) -> None:
        """Threads follow from all of the command's jobs, not from those left, so that a resumed sweep is exact."""
        self.composer = composer
        self.master = master
        self.store = Store(options.store)
        kind = master.hydra.launcher._target_
        self.pooled = kind.endswith("JoblibLauncher")
        local = self.pooled or kind.endswith("BasicLauncher")
        devices = {job.execution.device for job in jobs}
        self.shares_gpus = local and "cpu" not in devices
        if self.shares_gpus:
            fastest = gpus if "cuda" in devices else 1
        else:
            fastest = min(cpu_count(only_physical_cores=True), MAX_DEFAULT_WORKERS)
        self.workers = min(options.workers or fastest, len(jobs)) if self.pooled else 1
        cores = cpu_count(only_physical_cores=True) if local else master.hydra.launcher.get("cpus_per_task") or 1
        self.threads = 1 if self.shares_gpus else max(1, cores // self.workers)
        self.runs_per_gpu = min(options.runs_per_gpu, len(jobs)) if self.shares_gpus else 1
        self.worker = Worker(self.store, options.wandb, composer.import_paths, os.getpid() if local else None, gpus)

    def check(self, jobs: list[Job]) -> None:
        """Build one job of each condition. The workers do it, because they have to import torch anyway."""
        distinct = list({job.condition: job for job in jobs}.values())
        count = min(self.workers, len(jobs))
        pool = Parallel(n_jobs=self.workers if count > 1 else 1, batch_size=1, backend="loky", max_nbytes=None)
        pool(delayed(self.worker.check)(distinct[i::count]) for i in range(count))

    def estimate(self, jobs: list[Job]) -> dict[str, float]:
        """Seconds for each job, from its start. Jobs that differ only in weights, rates and seeds are timed once."""

        def kind(job: Job) -> str:
            settings = job.settings.model_dump(exclude={"seed", "weight", "lr", "strategies", "buffer"})
            return repr((settings, targets(job.settings), job.data))

        if not jobs or remote_gpu(self.master):
            return {}
        distinct = {kind(job): job for job in jobs}
        pool = Parallel(n_jobs=self.workers if len(jobs) > 1 else 1, batch_size=1, backend="loky", max_nbytes=None)
        seconds = dict(zip(distinct, pool(map(delayed(self.worker.estimate), distinct.values())), strict=True))
        return {job.name: seconds[kind(job)] for job in jobs}

    def run(self, jobs: list[Job]) -> None:
        callbacks = Callbacks(self.master)
        callbacks.on_multirun_start(config=self.master, config_name="config")
        while jobs := self.unsettled(jobs):
            try:
                self.launch(jobs, self.workers if len(jobs) > 1 else 1, callbacks)
            except TerminatedWorkerError:
                self.find_culprits(jobs, callbacks)
            else:
                self.collect(jobs, callbacks)
                break
        callbacks.on_multirun_end(config=self.master, config_name="config")

    def unsettled(self, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if self.store.run(job.name).status() not in ("done", "failed")]

    def launch(self, jobs: list[Job], workers: int, callbacks: Callbacks) -> None:
        config = copy.deepcopy(self.master)
        worker = self.worker
        if self.pooled:
            OmegaConf.update(config, "hydra.launcher", {"n_jobs": workers, "batch_size": "1", "max_nbytes": None})
        if self.shares_gpus:
            worker = replace(worker, queue=tuple(job.name for job in jobs), runs_per_gpu=self.runs_per_gpu)
            jobs = jobs[:workers]
        context = HydraContext(config_loader=self.composer.hydra.config_loader, callbacks=callbacks)
        launcher = Plugins.instance().instantiate_launcher(hydra_context=context, task_function=worker, config=config)
        for outcome in launcher.launch([[*job.overrides, f"+run={job.name}"] for job in jobs], initial_job_idx=0):
            with suppress(OSError):  # a run that cannot even be locked stays unfinished, and is shown as such
                _ = outcome.return_value

    def find_culprits(self, jobs: list[Job], callbacks: Callbacks) -> None:
        """A worker died, and the pool killed the rest. Run each job that was under way alone, to find the cause."""
        suspects = [job for job in self.unsettled(jobs) if self.store.run(job.name).has("progress")]
        if not suspects:
            raise SettingError("A worker process died between runs. If memory ran out, lower workers=.")
        for job in suspects:
            try:
                self.launch([job], self.workers, callbacks)
            except TerminatedWorkerError:
                mark_dead(self.store.run(job.name))

    def collect(self, jobs: list[Job], callbacks: Callbacks) -> None:
        """Wait for the runs that another sweep holds, and take over any that it leaves unfinished."""
        for job in self.unsettled(jobs):
            with self.store.run(job.name).lock(wait=True):
                pass
        if left := self.unsettled(jobs):
            self.launch(left, self.workers if len(left) > 1 else 1, callbacks)


def mark_dead(run: Run) -> None:
    with suppress(Timeout), run.lock(wait=False):
        run.write("failure", {"message": DIED, "traceback": None})
        run.remove("progress")
