"""What the classifiers on frozen features share: one fit at the end of each task, and a calibrated readout."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.strategies.frozen.calibration import Calibration
from cl_sweeps.training.evaluation import Evaluation, Readout
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy

CALIBRATION_IMAGES = 1000  # of each task, at most
UNSEEN_GAP = 30.0  # the logits of unseen classes lie at least so far below an image's others


@dataclass(frozen=True)
class Examples:
    features: Tensor  # (N, width), as the encoder gave them
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> "Examples":
        return Examples(self.features[rows], self.labels[rows])


class ClosedForm(Strategy):
    """All state is in buffers, where a class that has not been seen has zeros. So a run can go on with more classes."""

    capturable = True
    needs = Needs(encoder="it trains no network, and fits a classifier to fixed features")
    readout = ""  # the name of its readout
    factors_per_doubling = 2  # in the calibration's grid
    counts: Tensor  # each class's training images so far

    def build(self, learner: Learner) -> None:
        self.register_buffer("counts", torch.zeros(learner.network.classes, dtype=torch.int64))
        self.calibration = Calibration(self.factors_per_doubling)
        self.allocate(learner.network.classes, learner.shape[2])

    def allocate(self, classes: int, width: int) -> None:
        """Make the buffers."""
        raise NotImplementedError

    def fit(self, task: Examples, sample: Tensor) -> Tensor:
        """Add a task's images, which come shuffled and are in `counts` already.

        Returns the scores that each of the rows in `sample` would get if it had been left out.
        """
        raise NotImplementedError

    def scores(self, features: Tensor, classes: int) -> Tensor:
        """Uncalibrated scores for so many of the first classes."""
        raise NotImplementedError

    def end_task(self, learner: Learner) -> None:
        indices = learner.random(self.name, "shuffle").permutation(learner.task.train)
        if len(indices):
            (step,) = learner.steps_over(indices, batch_size=len(indices))
            self.learn(Examples(features_of(step), step.batch().labels))

    def learn(self, task: Examples) -> None:
        self.counts += torch.bincount(task.labels, minlength=len(self.counts))
        sample = torch.nonzero(self.counts[task.labels] > 1)[:CALIBRATION_IMAGES, 0]  # those that can be left out
        scores = self.fit(task, sample)
        seen = self.counts > 0
        if seen.sum() < 2:
            return
        if len(sample):
            columns = (seen.cumsum(0) - 1)[task.labels[sample]]
            self.calibration.update(scores[:, seen], columns, len(task), int(self.counts.sum()))
        else:
            self.calibration.guess(self.scores(task.features[:CALIBRATION_IMAGES], len(seen))[:, seen])

    def measure(self, learner: Learner, evaluation: Evaluation) -> dict[str, float]:
        return {"fitted_images": int(self.counts.sum()), "logit_factor": float(self.calibration.factor)}

    def readouts(self) -> dict[str, Readout]:
        return {self.readout: self.logits}

    def logits(self, step: Step) -> Tensor:
        classes = step.task.seen.stop
        logits = self.calibration.factor * self.scores(features_of(step), classes)
        logits = F.pad(logits, (0, self.counts.shape[0] - classes))
        lowest = logits.amin(dim=1, keepdim=True).clamp(max=0)
        return torch.where(self.counts > 0, logits, 2 * lowest - UNSEEN_GAP)


def features_of(step: Step) -> Tensor:
    return step.batch().inputs.flatten(1)
