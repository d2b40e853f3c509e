"""What a worker does with jobs, in this process, a pool's or a cluster's: check them, time them, train them."""

import errno
import gc
import logging
import re
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import Timeout

from cl_sweeps.errors import SettingError, TrainingError
from cl_sweeps.parts import PACKAGE, import_first_from
from cl_sweeps.store.code import CodeReader
from cl_sweeps.store.job import Job
from cl_sweeps.store.labels import headline
from cl_sweeps.store.layout import Run, Store
from cl_sweeps.store.sources import LIBRARIES
from cl_sweeps.sweep.launch import imports
from cl_sweeps.sweep.launch.cores import Competition, watching_cores
from cl_sweeps.sweep.launch.signals import raise_if_stopped
from cl_sweeps.tracking.tracker import Mirror, Tracker

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 1.0

imported_code = CodeReader()


@cache
def import_training() -> None:
    imported_code.read_core()
    logging.getLogger("hydra.utils").setLevel(logging.CRITICAL)  # it logs each import error that it also raises
    with imports.quick_imports(), imports.triton_only_for_gpus(), imports.torchmetrics_on_first_use():
        import cl_sweeps.sweep.work  # noqa: F401


@dataclass(frozen=True)
class Worker:
    store: Store
    import_paths: list[str]
    mirror: Mirror | None = None  # None without W&B
    gpus: tuple[int, ...] = ()  # those that runs with device=cuda are spread over
    runs_per_gpu: int = 1  # that this worker trains at a time
    shares_gpu: bool = False  # whether its GPU may hold several runs, of this worker or of others

    def prepare(self, job: Job | None = None) -> None:
        """Import the training code, and make sure that it is the code that the job is named for."""
        import_first_from(self.import_paths)
        import_training()
        if job is not None and imported_code.of(job.settings) != job.code:
            raise SettingError(
                "The training code has changed since it was loaded. Start the command, or Python, again."
            )

    def check(self, kinds: list[list[Job]]) -> None:
        """Build the first job of each kind, and only the strategies of the others."""
        self.prepare()
        from cl_sweeps.sweep import work

        for first, *others in kinds:
            with refusing(first):
                self.prepare(first)
                work.check(first)
            for job in others:
                with refusing(job):
                    self.prepare(job)
                    work.check_arguments(job)

    def estimate(self, job: Job) -> float:
        self.prepare(job)
        from cl_sweeps.sweep import estimate

        with refusing(job):
            return estimate.seconds(job)

    def train(self, jobs: list[Job], number: int = 0) -> bool:
        """As the sweep's worker of that number, train the jobs that no other has. False if any lacked GPU memory."""
        self.prepare()
        gpu = self.gpus[number % len(self.gpus)] if self.gpus else 0
        queue = iter(jobs)
        if self.runs_per_gpu == 1:
            return self.drain(queue, gpu)
        with ThreadPoolExecutor(self.runs_per_gpu) as pool:
            lanes = [pool.submit(self.drain, queue, gpu) for _ in range(self.runs_per_gpu)]
        outcomes = [lane.result() for lane in lanes]
        return all(outcomes)

    def drain(self, queue: Iterator[Job], gpu: int) -> bool:
        """Train one run after another. Stop at one that lacks GPU memory, so that fewer runs share the GPU."""
        for job in queue:
            raise_if_stopped()
            run = self.store.run_of(job)
            device = f"cuda:{gpu}" if job.execution.device == "cuda" else job.execution.device
            # A run that is locked belongs to another worker or sweep. This sweep waits for it at the end.
            with suppress(Timeout), run.lock(wait=False):
                if not run.settled and not self.attempt(job, run, device):
                    log.warning("%s is out of memory, so fewer runs will share it. %s goes on later.", device, run.name)
                    release_memory()
                    return False
        return True

    def attempt(self, job: Job, run: Run, device: str) -> bool:
        """Give the run a result or a failure; OSError if even that cannot be written. False if it has to wait."""
        from cl_sweeps.sweep import work

        tracker = None
        try:
            run.write("progress", {"share": 0.0})
            run.write("run", job.plain())
            self.prepare(job)
            if self.mirror is not None:
                tracker = Tracker(self.mirror, run, job.public())
            with watching_cores(job.execution.threads or 1, fixed=job.threads_fixed) as competition:
                work.train(job, run, device, Listener(run, tracker, competition))
        except (Exception, SystemExit) as error:
            raise_if_stopped()
            if device != "cpu" and lacks_gpu_memory(error):
                if self.shares_gpu:
                    return False
                run.fail(f"it does not fit in the memory of {device}, even alone. Lower batch_size= or replay_size=")
            elif isinstance(error, SettingError | TrainingError) or not_written(error):
                run.fail(str(error))
            else:
                run.fail(f"{type(error).__name__}: {error}", traceback.format_exc())
        finally:
            if tracker is not None:
                tracker.finish()
            run.remove("progress")
        return True


class Listener:
    """Gets each new row of a run's history, and the share of the run that is done."""

    def __init__(self, run: Run, tracker: Tracker | None, competition: Competition) -> None:
        self.competition = competition
        self.run = run
        self.tracker = tracker
        self.reported = 0.0

    def __call__(self, row: dict[str, float], share: float) -> None:
        raise_if_stopped()
        self.competition.give_way()
        if self.tracker is not None:
            self.tracker.log(row)
        if time.monotonic() - self.reported >= PROGRESS_SECONDS:
            with suppress(PermissionError):  # Windows replaces no file that is being read
                self.run.write("progress", {"share": share})
            self.reported = time.monotonic()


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
        own = [frame for frame in traceback.extract_tb(cause.__traceback__) if is_users(Path(frame.filename))]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        raise SettingError(
            f"{headline(job.settings.plain())} cannot run: {type(cause).__name__}: {cause}{place}."
        ) from None


def is_users(source: Path) -> bool:
    return source.is_absolute() and not any(map(source.resolve().is_relative_to, (PACKAGE, *LIBRARIES)))


def not_written(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def lacks_gpu_memory(error: BaseException | None) -> bool:
    """PyTorch's allocator, CUDA, cuBLAS and cuDNN each have their own error. A failed graph capture raises another."""
    if error is None:
        return False
    if type(error).__name__ == "OutOfMemoryError" or re.search(r"out of memory|ALLOC(ATION)?_FAILED", str(error)):
        return True
    return lacks_gpu_memory(error.__context__)


def release_memory() -> None:
    """Hand back what a run that has ended held on the GPU."""
    import torch

    from cl_sweeps.training.device import running_on

    with running_on(torch.device("cpu"), 1):  # in its turn, since another run may be capturing a graph
        gc.collect()
        torch.cuda.empty_cache()
