"""What Hydra's launcher calls, in whichever process it chooses."""

import ctypes
import logging
import os
import platform
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from filelock import Timeout
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from cl_sweeps.errors import SettingError, TrainingError
from cl_sweeps.settings import Wandb
from cl_sweeps.sweep.code import CodeReader, targets
from cl_sweeps.sweep.hardware import quick_imports
from cl_sweeps.sweep.jobs import Job
from cl_sweeps.sweep.store import Run, Store
from cl_sweeps.sweep.tracking import Tracker

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 1.0
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h

imported_code = CodeReader()


@cache
def prepare_process(owner: int | None) -> None:
    """Import the training code, once. `owner` is the sweep's process id, if it is on this machine."""
    if owner not in (None, os.getpid()):
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep gets Ctrl-C too, and stops its workers
        threading.Thread(target=exit_with_parent, args=(owner,), daemon=True).start()
    if platform.libc_ver()[0] == "glibc":
        # glibc hands large blocks back to the system, so each step would fault its activations in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
    imported_code.digest(())
    with quick_imports():
        import cl_sweeps.sweep.trial  # noqa: F401


def exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


@dataclass(frozen=True)
class Worker:
    store: Store
    wandb: Wandb
    import_paths: list[str]
    owner: int | None
    gpus: int
    queue: tuple[str, ...] = ()  # on local GPUs, every worker takes runs from this list until none is left
    runs_per_gpu: int = 1

    def prepare(self, job: Job | None = None) -> None:
        sys.path.extend(path for path in self.import_paths if path not in sys.path)
        prepare_process(self.owner)
        if job is not None and imported_code.digest(targets(job.settings)) != job.code:
            raise SettingError(
                "The training code has changed since it was loaded. Start the command, or Python, again."
            )

    def check(self, jobs: list[Job]) -> None:
        self.prepare()
        from cl_sweeps.sweep import trial

        for job in jobs:
            self.prepare(job)
            trial.check(job)

    def estimate(self, job: Job) -> float:
        self.prepare(job)
        from cl_sweeps.sweep import estimate

        return estimate.seconds(job)

    def __call__(self, config: DictConfig) -> None:
        self.prepare()
        gpu = HydraConfig.get().job.num % max(self.gpus, 1)
        stop = threading.Event()
        names = iter(self.queue or [config.run])
        if self.runs_per_gpu == 1:
            return self.drain(names, gpu, stop)
        with ThreadPoolExecutor(self.runs_per_gpu) as pool:
            try:
                for future in [pool.submit(self.drain, names, gpu, stop) for _ in range(self.runs_per_gpu)]:
                    future.result()
            finally:
                stop.set()

    def drain(self, names: Iterator[str], gpu: int, stop: threading.Event) -> None:
        for run in map(self.store.run, names):
            # A run that is locked belongs to another worker or sweep. This sweep waits for it at the end.
            with suppress(Timeout), run.lock(wait=False):
                if not (stop.is_set() or run.finished or run.has("failure")):
                    self.attempt(run, gpu, stop)

    def attempt(self, run: Run, gpu: int, stop: threading.Event) -> None:
        """Train one run. A failure is written into its folder, and stops no other run."""
        from cl_sweeps.sweep import trial

        tracker, result, reported = None, None, 0.0

        def listener(row: dict[str, float], share: float) -> None:
            nonlocal reported
            if stop.is_set():
                raise SystemExit(1)
            if tracker is not None:
                tracker.log(row)
            if time.monotonic() - reported >= PROGRESS_SECONDS:
                run.write("progress", {"share": share})
                reported = time.monotonic()

        try:
            run.write("progress", {"share": 0.0})
            content = run.read("run")
            job = Job.from_plain(content)
            self.prepare(job)
            tracker = Tracker(self.wandb, self.store.root, run, content)
            device = f"cuda:{gpu}" if job.execution.device == "cuda" else job.execution.device
            result = trial.train(job, run, device, listener)
        except Exception as error:
            expected = isinstance(error, SettingError | TrainingError | OSError)
            message = str(error) if expected else f"{type(error).__name__}: {error}"
            try:
                run.write("failure", {"message": message, "traceback": None if expected else traceback.format_exc()})
            except OSError:
                log.error("%s failed: %s", run.name, message)
            with suppress(OSError):
                run.remove("progress")
        finally:
            if tracker is not None:
                tracker.finish(result)
