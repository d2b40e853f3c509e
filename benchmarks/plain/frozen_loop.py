"""python -m benchmarks.plain.frozen_loop [FEATURES.npy] JOBS.json OUTCOMES.json

The task loop on a frozen encoder, as in PILOT and RanPAC: it encodes a task's training images, and after each task all
the test images so far, in float32. Given a table with every image's features, it reads them from there instead.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision import transforms

from benchmarks.baseline import Outcome, Pictures, Problem, serve
from benchmarks.plain.frozen_methods import METHODS
from cl_sweeps.encoders.card import Card, cached_weights
from cl_sweeps.encoders.weights import build

BATCH_SIZE = 48


class StockEncoder:
    """timm's model as it comes, behind torchvision's transforms."""

    def __init__(self, problem: Problem, card: Card) -> None:
        self.problem = problem
        self.model = build(card, cached_weights(card.weights)).to(problem.device)
        size = (card.resize, card.resize) if card.squash else card.resize
        self.transform = transforms.Compose(
            [
                lambda image: image.convert("RGB"),
                transforms.Resize(size, transforms.InterpolationMode(card.interpolation)),
                transforms.CenterCrop(card.size),
                transforms.ToTensor(),
                transforms.Normalize(card.mean, card.std),
            ]
        )

    def __call__(self, indices: np.ndarray) -> Tensor:
        problem = self.problem
        pictures = Pictures(problem.prepared.pixels[indices], indices, self.transform, originals=False)
        loader = DataLoader(pictures, BATCH_SIZE)
        return torch.cat([self.model(images.to(problem.device)).cpu() for images, _ in loader])


@torch.no_grad()
def train(problem: Problem, table: np.ndarray | None = None) -> Outcome:
    assert problem.encoder is not None
    outcome, labels = Outcome(), torch.from_numpy(problem.scenario.labels)
    started = time.perf_counter()
    source: Callable[[np.ndarray], Tensor]
    source = StockEncoder(problem, problem.encoder) if table is None else torch.from_numpy(table).__getitem__
    outcome.encoder_seconds = time.perf_counter() - started

    def features(indices: np.ndarray) -> Tensor:
        started = time.perf_counter()
        found = source(indices)
        outcome.encoder_seconds += time.perf_counter() - started
        outcome.encoded += len(indices) if table is None else 0
        return found

    method = METHODS[problem.settings.method](problem.settings, problem.encoder.width, problem.classes)
    for task in problem.scenario.tasks:
        order = np.random.permutation(task.train)
        method.fit(features(order), labels[order])
        sets = [test_set.images["test"] for test_set in task.test_sets]
        indices = np.concatenate(sets)
        batches = features(indices).split(method.test_batch_size)
        correct = (
            torch.cat([method.scores(batch, task.seen.stop).argmax(dim=1) for batch in batches]) == labels[indices]
        )
        outcome.final_accuracy = fmean(100 * part.double().mean() for part in correct.split(list(map(len, sets))))
    return outcome


if __name__ == "__main__":
    serve(partial(train, table=np.load(sys.argv[1]) if len(sys.argv) > 3 else None))
