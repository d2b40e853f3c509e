"""A finished run's weights: saved with all that prediction needs, and loaded without the data set."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import torch

from cl_sweeps.data.images import Dataset
from cl_sweeps.data.scenarios.scenario import Scenario, Task
from cl_sweeps.errors import SettingError
from cl_sweeps.predict.pictures import Pictures, to_pixels
from cl_sweeps.settings import Settings
from cl_sweeps.store.code import CODE_FOLDER, find_module, targets
from cl_sweeps.store.format1 import upgraded_settings
from cl_sweeps.store.layout import Run
from cl_sweeps.training.checkpoint import is_whole, save_tensors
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
    def logits(self, images: Pictures) -> np.ndarray:
        """Scores for image files, or for a uint8 array (N, height, width[, channels]), resized as the run's were."""
        learner, pixels = self.learner, to_pixels(images, self.learner.shape, None)
        labels = np.zeros(len(pixels), dtype=np.int64)
        learner.scenario = replace(learner.scenario, labels=labels)
        learner.place(Dataset(pixels, labels, 0, self.classes, uuid4().hex, self.mean, self.std), learner.device)
        readout = learner.eval().readouts()[learner.settings.readout]
        with torch.random.fork_rng(devices=[learner.device] if learner.device.type == "cuda" else []):
            learner.seed("evaluate")
            scores = [readout(step) for step in learner.steps_over(np.arange(len(pixels)))]
        return torch.cat(scores).float().cpu().numpy()

    def predict(self, images: Pictures) -> list[str]:
        return [self.classes[output] for output in self.logits(images).argmax(axis=1)]


def load(run: str | Path | Mapping[str, Any], device: str = "cpu", config_dir: str | Path | None = None) -> Model:
    """The final model of a run, given its folder or a result of `cl_sweeps.run`.

    Its settings name code to import, so load only runs that you trust. `config_dir` is where your own code is.
    """
    folder = Path(run["folder"] if isinstance(run, Mapping) else run).expanduser().resolve()
    if not (path := Run(folder).weights).is_file() or not is_whole(path):
        raise SettingError(f"{path} is missing or damaged. Give the folder of a finished run, under <store>/runs.")
    content = torch.load(path, weights_only=True)
    if content["format"] > FORMAT:
        raise SettingError(f"{folder} has weights of format {content['format']}. Upgrade cl_sweeps to read them.")
    tasks = [
        Task(i + 1, slice(start, stop), np.zeros(size, dtype=np.int64), [])
        for i, (start, stop, size) in enumerate(content["tasks"])
    ]
    scenario = Scenario(tasks, [task.current for task in tasks], content["classes"], np.zeros(1, dtype=np.int64), {})
    if content["format"] == 1:
        content["settings"] = upgraded_settings(content["settings"])
    if "pretrained" in content["settings"]["backbone"]:  # the run's own weights replace them
        content["settings"]["backbone"]["pretrained"] = False
    settings = Settings(**content["settings"])
    places = [Path(config_dir or ".").expanduser().resolve(), Path.cwd(), folder.parent.parent / CODE_FOLDER]
    sys.path.extend(str(place) for place in places if place.is_dir() and str(place) not in sys.path)
    for name in targets(settings):
        if find_module(name.rpartition(".")[0]) is None:
            raise SettingError(f"This run was trained with {name}, which was not found. Give its folder as config_dir.")
    with torch.random.fork_rng(devices=[]):  # building seeds the generator, which is the caller's
        learner = Learner(settings, scenario, tuple(content["shape"]))
    learner.task = tasks[-1]
    learner.load_state_dict(learner.state_dict() | content["state"])
    return Model(learner.to(device), content["mean"], content["std"])
