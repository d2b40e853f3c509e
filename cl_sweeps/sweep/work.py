"""Everything that a sweep does with torch: build a job, check it, train it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from cl_sweeps.data.bank import ImageBank
from cl_sweeps.data.cache import load
from cl_sweeps.data.feature_bank import FeatureBank
from cl_sweeps.data.scenarios.scenario import make_scenario
from cl_sweeps.errors import SettingError
from cl_sweeps.store.job import Job
from cl_sweeps.store.layout import Run
from cl_sweeps.sweep import continuation, record, trial
from cl_sweeps.sweep.inputs import feature_table
from cl_sweeps.training.components import create
from cl_sweeps.training.device import running_on
from cl_sweeps.training.loggers import make_logger
from cl_sweeps.training.loop import Listener, TaskLoop
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.update import collect_terms


def build(job: Job, device: torch.device | None = None, *, rehearsal: bool = False) -> MethodLearner:
    """The job's learner. Given a device, it is placed there with its data. A `rehearsal` encodes nothing."""
    dataset = load(job.source)
    if dataset.digest != job.data:
        raise SettingError("the data has changed since the sweep was launched. Run the command again")
    if job.parent is not None:
        return continuation.continued_learner(job, dataset, device, rehearsal=rehearsal)
    scenario = make_scenario(dataset, job.settings.stream)
    shape = (1, 1, job.encoder.width) if job.encoder else dataset.pixels.shape[1:]
    learner = MethodLearner(job.settings, scenario, shape)
    if device is not None and job.encoder:
        features, levels = feature_table(job, dataset, scenario, device, rehearsal=rehearsal)
        learner.place(FeatureBank(features, scenario.labels, levels, device))
    elif device is not None:
        learner.place(ImageBank.of(dataset, scenario, job.settings.transform, device))
    return learner


def check(job: Job) -> None:
    """Raise SettingError for whatever can be found wrong without training."""
    learner = build(job)
    settings = job.settings
    for name, values in (("mean", settings.transform.mean), ("std", settings.transform.std)):
        if values is not None and len(values) != learner.shape[2]:
            raise SettingError(
                f"benchmark.transform.{name} needs one value for each of the {learner.shape[2]} channels."
            )
    if settings.readout not in (readouts := list(learner.readouts())):
        raise SettingError(
            f"readout={settings.readout} does not exist for method={settings.method}. "
            f"Choose from: {', '.join(readouts)}."
        )
    for task in learner.scenario.tasks[learner.scenario.earlier :][:2]:
        learner.task = task
        collect_terms(learner)
    check_logger(job)


def check_arguments(job: Job) -> None:
    for name, spec in job.settings.strategies.items():
        create(spec, f"strategies.{name}")
    check_logger(job)


def check_logger(job: Job) -> None:
    if job.execution.logger is not None:
        with TemporaryDirectory() as folder:
            make_logger(job.execution.logger, Path(folder))


def train(job: Job, run: Run, device: str, listener: Listener) -> None:
    with running_on(torch.device(device), job.execution.threads or 1):
        learner = build(job, torch.device(device))
        loop = TaskLoop(learner, job.execution, run.checkpoint, listener, job.until)
        if job.until is None:
            loop.run()
            record.save(run, job, loop)
        else:
            trial.train_to_stop(run, loop)
