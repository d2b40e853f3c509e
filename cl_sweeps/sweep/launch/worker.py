"""What Hydra's launcher calls, in whichever process it chooses."""

import errno
import logging
import sys
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import Timeout
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from cl_sweeps.errors import SettingError, TrainingError
from cl_sweeps.settings import Wandb
from cl_sweeps.store.code import LIBRARIES, PACKAGE, CodeReader
from cl_sweeps.store.job import Job
from cl_sweeps.store.labels import headline
from cl_sweeps.store.layout import Run, Store
from cl_sweeps.sweep.launch import process
from cl_sweeps.sweep.launch.signals import raise_if_stopped, stopping_on_signals
from cl_sweeps.tracking.tracker import Tracker

PROGRESS_SECONDS = 1.0

imported_code = CodeReader()


@cache
def import_training() -> None:
    imported_code.read_core()
    logging.getLogger("hydra.utils").setLevel(logging.CRITICAL)  # it logs each import error that it also raises
    with process.quick_imports():
        import cl_sweeps.sweep.trial  # noqa: F401


@contextmanager
def refusing(job: Job) -> Iterator[None]:
    """Before launch, whatever goes wrong is one message, which points at the user's own line if there is one."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise_if_stopped()
        if isinstance(error, SettingError):
            raise
        cause = error.__cause__ or error  # Hydra wraps what an import raises
        places = [
            f" ({frame.filename}, line {frame.lineno})"
            for frame in traceback.extract_tb(cause.__traceback__)
            if Path(frame.filename).is_absolute()
            and not any(Path(frame.filename).resolve().is_relative_to(folder) for folder in (PACKAGE, *LIBRARIES))
        ]
        raise SettingError(
            f"{headline(job.settings.plain())} cannot run: {type(cause).__name__}: {cause}{''.join(places[-1:])}."
        ) from None


@dataclass(frozen=True)
class Worker:
    store: Store
    wandb: Wandb
    import_paths: list[str]
    gpus: int
    submitted: bool = False  # to a cluster, where the process is the job's own
    queue: tuple[Job, ...] = ()  # on local GPUs, every worker takes runs from this list until none is left
    runs_per_gpu: int = 1

    def prepare(self, job: Job | None = None) -> None:
        sys.path.extend(path for path in self.import_paths if path not in sys.path)
        import_training()
        if job is not None and imported_code.of(job.settings) != job.code:
            raise SettingError(
                "The training code has changed since it was loaded. Start the command, or Python, again."
            )

    def check(self, kinds: list[list[Job]]) -> None:
        """Build the first job of each kind, and only the strategies of the others."""
        self.prepare()
        from cl_sweeps.sweep import trial

        for jobs in kinds:
            for job in jobs:
                with refusing(job):
                    self.prepare(job)
                    (trial.check if job is jobs[0] else trial.check_arguments)(job)

    def estimate(self, job: Job) -> float:
        self.prepare(job)
        from cl_sweeps.sweep import estimate

        with refusing(job):
            return estimate.seconds(job)

    def __call__(self, config: DictConfig) -> None:
        if self.submitted:
            process.claim()
        with stopping_on_signals() if self.submitted else nullcontext():
            self.prepare()
            gpu = HydraConfig.get().job.num % max(self.gpus, 1)
            jobs = iter(self.queue or [Job.decode(config.encoded_job)])
            if self.runs_per_gpu == 1:
                return self.drain(jobs, gpu)
            with ThreadPoolExecutor(self.runs_per_gpu) as pool:
                for future in [pool.submit(self.drain, jobs, gpu) for _ in range(self.runs_per_gpu)]:
                    future.result()

    def drain(self, jobs: Iterator[Job], gpu: int) -> None:
        for job in jobs:
            raise_if_stopped()
            run = self.store.run(job.name)
            # A run that is locked belongs to another worker or sweep. This sweep waits for it at the end.
            with suppress(Timeout), run.lock(wait=False):
                if not run.settled:
                    self.attempt(job, run, gpu)

    def attempt(self, job: Job, run: Run, gpu: int) -> None:
        """Train one run. A failure is written into its folder and stops no other run; OSError if even that fails."""
        from cl_sweeps.sweep import trial

        tracker, result, reported = None, None, 0.0

        def listener(row: dict[str, float], share: float) -> None:
            nonlocal reported
            raise_if_stopped()
            if tracker is not None:
                tracker.log(row)
            if time.monotonic() - reported >= PROGRESS_SECONDS:
                run.write("progress", {"share": share})
                reported = time.monotonic()

        try:
            run.write("progress", {"share": 0.0})
            run.write("run", job.plain())
            self.prepare(job)
            tracker = Tracker(self.wandb, self.store.root, run, job.plain())
            device = f"cuda:{gpu}" if job.execution.device == "cuda" else job.execution.device
            result = trial.train(job, run, device, listener)
        except (Exception, SystemExit) as error:
            raise_if_stopped()
            if isinstance(error, SettingError | TrainingError) or not_written(error):
                run.fail(str(error))
            else:
                run.fail(f"{type(error).__name__}: {error}", traceback.format_exc())
        finally:
            if tracker is not None:
                tracker.finish(result)
            run.remove("progress")


def not_written(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
