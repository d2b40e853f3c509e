"""A finished run's weights: saved with all that prediction needs, and loaded without the data set."""

from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import numpy as np
import torch

from cl_sweeps.data.images import Dataset
from cl_sweeps.data.scenario import Scenario, Task
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Settings
from cl_sweeps.sweep.store import Run
from cl_sweeps.training.checkpoint import save_tensors
from cl_sweeps.training.learner import Learner

FORMAT = 1


def save(run: Run, learner: Learner) -> None:
    """Keep the network and the strategy that predicts, but not teachers or other training state."""
    predicting = [strategy for strategy in learner.strategies if learner.settings.readout in strategy.readouts()]
    prefixes = ("network.", *(f"strategy.{strategy.name}." for strategy in predicting))
    content = {
        "format": FORMAT,
        "settings": learner.settings.plain(),
        "shape": list(learner.shape),
        "classes": learner.scenario.classes,
        "tasks": [[task.current.start, task.current.stop, len(task.train)] for task in learner.scenario.tasks],
        "mean": learner.augmenter.mean,
        "std": learner.augmenter.std,
        "state": {name: tensor.cpu() for name, tensor in learner.state_dict().items() if name.startswith(prefixes)},
    }
    save_tensors(run.weights, content)


class Model:
    """A trained network with its run's readout. `classes` names its outputs."""

    def __init__(self, learner: Learner, mean: list[float], std: list[float]) -> None:
        self.learner = learner
        self.network = learner.network
        self.classes = learner.scenario.classes
        self.mean, self.std = mean, std

    @torch.no_grad()
    def logits(self, images: np.ndarray) -> np.ndarray:
        """Scores for uint8 images of shape (N, height, width, channels); grey ones may lack the last axis."""
        learner = self.learner
        pixels = np.array(images[..., None] if images.ndim == 3 else images)
        if pixels.dtype != np.uint8 or pixels.shape[1:] != learner.shape or not len(pixels):
            raise ValueError(f"expected uint8 images of shape (N, *{learner.shape}), got {images.dtype} {images.shape}")
        labels = np.zeros(len(pixels), dtype=np.int64)
        learner.scenario = replace(learner.scenario, labels=labels)
        learner.place(Dataset(pixels, labels, 0, self.classes, uuid4().hex, self.mean, self.std), learner.device)
        learner.seed("evaluate")
        readout = learner.eval().readouts()[learner.settings.readout]
        return torch.cat([readout(step) for step in learner.steps_over(np.arange(len(pixels)))]).cpu().numpy()

    def predict(self, images: np.ndarray) -> list[str]:
        return [self.classes[output] for output in self.logits(images).argmax(axis=1)]


def load(folder: str | Path, device: str = "cpu") -> Model:
    """The final model of the run in `folder`. Its settings name code to import, so load only runs that you trust."""
    content = torch.load(Run(Path(folder)).weights, weights_only=True)
    if content["format"] > FORMAT:
        raise SettingError(f"{folder} has weights of format {content['format']}. Upgrade cl_sweeps to read them.")
    tasks = [
        Task(i + 1, slice(start, stop), np.zeros(size, dtype=np.int64), [])
        for i, (start, stop, size) in enumerate(content["tasks"])
    ]
    scenario = Scenario(tasks, [task.current for task in tasks], content["classes"], np.zeros(1, dtype=np.int64), {})
    learner = Learner(Settings(**content["settings"]), scenario, tuple(content["shape"]))
    learner.task = tasks[-1]
    learner.load_state_dict(learner.state_dict() | content["state"])
    return Model(learner.to(device), content["mean"], content["std"])
