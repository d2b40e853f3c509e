"""What a job trains on: its tasks, and with an encoder its features."""

import hashlib
from typing import TYPE_CHECKING

import numpy as np

from cl_sweeps.data.images import Dataset
from cl_sweeps.data.originals import Originals
from cl_sweeps.data.scenarios.continued import continued_scenario
from cl_sweeps.data.scenarios.scenario import Scenario, make_scenario
from cl_sweeps.encoders.features import Features, feature_folder
from cl_sweeps.settings import Stream
from cl_sweeps.store.job import Job
from cl_sweeps.store.parent import Parent

if TYPE_CHECKING:
    import torch

# The latest feature table, which the next run of a sweep is likely to need too.
_recent: dict[tuple[object, ...], np.ndarray] = {}


def scenario_of(dataset: Dataset, stream: Stream, parent: str | None) -> Scenario:
    if parent is None:
        return make_scenario(dataset, stream)
    return continued_scenario(dataset, stream, Parent.at(parent).earlier)


def originals_of(job: Job, dataset: Dataset, scenario: Scenario) -> Originals:
    levels = None
    if job.parent is not None and dataset.depth.ranges is not None:  # deep images keep the first run's scale
        from cl_sweeps.predict import model

        levels = model.read(Parent.at(job.parent).run.folder)["levels"]
    return Originals(dataset, scenario.held_out, levels)


def used_images(scenario: Scenario) -> np.ndarray:
    trained = (task.train for task in scenario.tasks[scenario.earlier :])
    return np.unique(np.concatenate([*trained, *scenario.held_out.values()]))


def features_of(job: Job, dataset: Dataset, scenario: Scenario) -> Features:
    assert job.encoder is not None
    return Features(job.encoder, job.settings.precision, originals_of(job, dataset, scenario), used_images(scenario))


def feature_table(
    job: Job, dataset: Dataset, scenario: Scenario, device: "torch.device", *, rehearsal: bool
) -> tuple[np.ndarray, list[float] | None]:
    """A row for each image, and the levels of deep images. A `rehearsal` encodes nothing, and gets random rows."""
    assert job.encoder is not None
    originals, used = originals_of(job, dataset, scenario), used_images(scenario)
    levels = list(originals.levels) if originals.levels else None
    if rehearsal:
        shape = len(dataset.labels), job.encoder.width
        return np.random.default_rng(0).standard_normal(shape, dtype=np.float32), levels
    images = dataset.digest, dataset.validation_digest, originals.levels, repr(originals.file_levels)
    key = feature_folder(job.encoder, job.settings.precision), images, hashlib.sha256(used.data).digest()
    if key not in _recent:
        _recent.clear()
        features = Features(job.encoder, job.settings.precision, originals, used)
        features.encode_missing(str(device), job.execution.threads or 1)
        _recent[key] = features.of_all_images()
    return _recent[key], levels
