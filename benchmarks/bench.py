"""One sitting of the benchmark: runs the product and the baselines on workloads, each combination once."""

import json
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean

from benchmarks import steps
from benchmarks.baseline import Outcome
from benchmarks.process import Usage, run_python
from benchmarks.workloads import Workload, write_images
from cl_sweeps.config.composer import Composer
from cl_sweeps.config.overrides import quote_paths
from cl_sweeps.data.cache import cache_folder
from cl_sweeps.encoders.card import encoders_folder
from cl_sweeps.store.job import Job
from cl_sweeps.store.layout import Store
from cl_sweeps.sweep.hardware import Hardware
from cl_sweeps.sweep.jobs import JobList


@dataclass(frozen=True)
class Timing:
    """One command. `work` lasts from the start of its first run's training to the end of its last run."""

    usage: Usage
    work: float
    runs: list[Outcome]

    @property
    def start_up(self) -> float:
        return self.usage.seconds - self.work

    @property
    def steps(self) -> int:
        return sum(run.steps for run in self.runs)

    @property
    def training(self) -> float:
        """`work` less evaluation's share of it."""
        return self.work * (1 - sum(run.eval_seconds for run in self.runs) / sum(run.seconds for run in self.runs))

    @property
    def accuracy(self) -> float:
        return fmean(run.final_accuracy for run in self.runs)

    def first_run(self) -> "Timing":
        """What a command that trains its runs one after another would have taken for the first alone."""
        seconds = self.runs[0].seconds
        return Timing(Usage(self.start_up + seconds, self.usage.peak_bytes), seconds, self.runs[:1])


class Bench:
    def __init__(
        self, folder: Path, data: dict[str, Path], size: float, overrides: list[str], ranpac_size: int | None = None
    ) -> None:
        """`data` has the real images that were given, by their source."""
        self.folder = folder
        self.data = data
        self.size = size
        self.ranpac_size = ranpac_size
        self.overrides = overrides
        self.composer = Composer()
        self.baseline: Callable[..., Timing] = cache(self.run_baseline)
        self.flops: dict[str, tuple[float, float]] = {}

    def arguments(self, workload: Workload) -> list[str]:
        """The workload's overrides, under the user's."""
        workload = workload.plus("wandb.mode=disabled", "report=false", *self.overrides)
        if workload.train:
            workload = workload.plus(f"data.path={self.images(workload)}")
        return quote_paths(list(workload.overrides))

    def images(self, workload: Workload) -> Path:
        path = self.folder / f"{workload.source}-{hash((workload.train, workload.test)):x}.npz"
        if not path.exists():
            write_images(path, workload, self.data.get(workload.source))
        return path

    def jobs(self, workload: Workload, *final: str) -> list[Job]:
        expanded = self.composer.expand([*self.arguments(workload), *final])
        return JobList([self.composer.compose(overrides) for overrides in expanded], Hardware(None)).jobs

    def product(self, workload: Workload, *, empty_cache: bool = False) -> Timing:
        """With `empty_cache` it finds nothing decoded or encoded. Later commands do find what it has encoded."""
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            store, own_cache = Path(folder, "store"), Path(folder, "cache") if empty_cache else None
            usage = run_python("-m", "cl_sweeps", *self.arguments(workload), f"store={store}", "-m", cache=own_cache)
            if own_cache is not None:
                shared = encoders_folder() / "features"
                shutil.copytree(own_cache / shared.relative_to(cache_folder()), shared, dirs_exist_ok=True)
            outcomes, starts, ends = [], [], []
            for run in Store(store).runs():
                result = run.result()
                train, evaluation = result["times"]["train"], result["times"]["eval"]
                figures = result["final_accuracy"], result["steps"], train + evaluation, evaluation
                outcomes.append(Outcome(*figures, method=result["method"]))
                starts.append(run.logits.stat().st_mtime - train - evaluation)  # the first file that a run saves
                ends.append((run.folder / "result.json").stat().st_mtime)
        return Timing(usage, max(ends) - min(starts), outcomes)

    def run_baseline(self, workload: Workload, *program: str) -> Timing:
        """`program` is what follows `python`. It must call `baseline.serve`."""
        jobs, found = self.folder / "jobs.json", self.folder / "outcomes.json"
        jobs.write_text(json.dumps([job.plain() for job in self.jobs(workload)]))
        usage = run_python(*program, str(jobs), str(found))
        outcomes = [Outcome(**outcome) for outcome in json.loads(found.read_text())]
        return Timing(usage, sum(outcome.seconds for outcome in outcomes), outcomes)

    def step_seconds(self, workload: Workload) -> dict[int, float]:
        """The product's steady step in each task."""
        return steps.per_step(self.jobs(workload)[0], time.perf_counter)

    def share_of_limit(self, workload: Workload, steps_per_second: float, *, later_tasks: float = 0.8) -> float:
        """The product's training arithmetic, in percent of the matrix-multiply rate at its precision.

        `later_tasks` is the share of the steps that come after task 1. Operations are counted on batches of two.
        """
        job = self.jobs(workload)[0]
        kind = repr((job.settings.method, job.settings.backbone))
        if kind not in self.flops:
            eager = ("device=cpu", "precision=fp32", "threads=1", "diagnostics_every=0")
            sizes = ("batch_size=2", "replay_size=2", "scale.keep_per_class=1", "epochs=2", "buffer=10")
            few = replace(workload, train=(1,) * len(workload.train), test=1)
            self.flops[kind] = steps.flops_per_image(self.jobs(few, *eager, *sizes)[0])
        first, later = self.flops[kind]
        flops = job.settings.batch_size * ((1 - later_tasks) * first + later_tasks * later)
        return 100 * flops * steps_per_second / steps.matmul_rate(steps.device_of(job), job.settings.precision)
