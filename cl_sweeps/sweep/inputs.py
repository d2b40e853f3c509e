"""What a job trains on."""

import numpy as np

from cl_sweeps.data.images import Dataset
from cl_sweeps.data.originals import Originals
from cl_sweeps.data.scenarios.scenario import Scenario
from cl_sweeps.encoders.features import Features
from cl_sweeps.store.job import Job


def features_of(job: Job, dataset: Dataset, scenario: Scenario) -> Features:
    assert job.encoder is not None
    used = np.concatenate([*(task.train for task in scenario.tasks), *scenario.held_out.values()])
    return Features(job.encoder, job.settings.precision, Originals(dataset, scenario.held_out), np.unique(used))
