"""Finished runs to load, trained in this process."""

import numpy as np
import torch
from commands import make_job

from cl_sweeps.data import cache as data_cache
from cl_sweeps.store.layout import Run
from cl_sweeps.sweep import work
from cl_sweeps.training.checkpoint import LEAST_SHARED


def trained(folder, *settings):
    """A finished run, its test images and their stored logits."""
    job, run = make_job(*settings), Run(folder)
    folder.mkdir(parents=True, exist_ok=True)
    work.train(job, run, "cpu", lambda row, share: None)
    dataset = data_cache.load(job.source)
    with np.load(run.logits) as stored:
        return run, dataset.pixels[dataset.train_count :], stored["logits"]


def check_each_image_alone(model, images):
    """Alone, or among other images and in another place, an image gets the same scores."""
    together = model.logits(images)
    alone = np.concatenate([model.logits([image]) for image in images[::10]])
    limit = 1e-4 * np.abs(together).max()
    np.testing.assert_allclose(alone, together[::10], atol=limit)
    np.testing.assert_allclose(model.logits(images[::-7]), together[::-7], atol=limit)


def check_nothing_twice(*paths):
    """No two of the storages in these files have the same content."""
    states = [torch.load(path, weights_only=True)["state"] for path in paths if path.exists()]
    stored = {value.data_ptr(): value for state in states for value in state.values() if value.numel() >= LEAST_SHARED}
    contents = [value.numpy().tobytes() for value in stored.values()]
    assert len(set(contents)) == len(contents) > 0
