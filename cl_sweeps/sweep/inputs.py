"""What a job trains on: its tasks, and with an encoder its features."""

from typing import TYPE_CHECKING

import numpy as np

from cl_sweeps.data.images import Dataset
from cl_sweeps.data.originals import Originals
from cl_sweeps.data.scenarios.continued import continued_scenario
from cl_sweeps.data.scenarios.scenario import Scenario, make_scenario
from cl_sweeps.encoders.features import Features
from cl_sweeps.settings import Stream
from cl_sweeps.store.job import Job
from cl_sweeps.store.parent import Parent

if TYPE_CHECKING:
    import torch


def scenario_of(dataset: Dataset, stream: Stream, parent: str | None) -> Scenario:
    if parent is None:
        return make_scenario(dataset, stream)
    return continued_scenario(dataset, stream, Parent.at(parent).earlier)


def features_of(job: Job, dataset: Dataset, scenario: Scenario) -> Features:
    assert job.encoder is not None
    levels = None
    if job.parent is not None and dataset.depth.ranges is not None:  # deep images keep the first run's scale
        from cl_sweeps.predict import model

        levels = model.read(Parent.at(job.parent).run.folder)["levels"]
    used = np.concatenate([*(task.train for task in scenario.tasks[scenario.earlier :]), *scenario.held_out.values()])
    return Features(job.encoder, job.settings.precision, Originals(dataset, scenario.held_out, levels), np.unique(used))


def feature_table(
    job: Job, dataset: Dataset, scenario: Scenario, device: "torch.device", *, rehearsal: bool
) -> tuple[np.ndarray, list[float] | None]:
    """A row for each image, and the levels of deep images. A `rehearsal` encodes nothing, and gets random rows."""
    features = features_of(job, dataset, scenario)
    if rehearsal:
        features.values = np.random.default_rng(0).standard_normal(features.values.shape, dtype=np.float32)
    else:
        features.encode_missing(str(device), job.execution.threads or 1)
    levels = features.originals.levels
    return features.of_all_images(), list(levels) if levels else None
