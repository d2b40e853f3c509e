"""What a strategy sees of a run: its network, its memory, its images and the current task."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer

from cl_sweeps.backbones.network import Network
from cl_sweeps.data.bank import ImageBank
from cl_sweeps.data.scenarios.scenario import Scenario
from cl_sweeps.errors import TrainingError
from cl_sweeps.seeds import derive, generator
from cl_sweeps.settings import Settings
from cl_sweeps.training.components import make_memory, make_network
from cl_sweeps.training.device import seed_generators
from cl_sweeps.training.logged import Logged
from cl_sweeps.training.plan import batch_sizes
from cl_sweeps.training.row import STREAM, Row, Shape
from cl_sweeps.training.step import ONLY_STREAM, Step

EVALUATION_PIXELS = {"cpu": 2**17, "cuda": 2**20}  # per batch: 128 and 1024 CIFAR images


def evaluation_batch_size(network: Network, shape: tuple[int, ...], device: torch.device) -> int:
    pixels = max(shape[0] * shape[1], network.input_pixels, 64)  # features have one
    return max(1, EVALUATION_PIXELS.get(device.type, 1) // pixels)


class Learner(LightningModule):
    """The run as a strategy sees it: its `network`, `task`, `memory` and `settings`.

    It is built on the CPU without images. `MethodLearner` adds the strategies, and places it on its device.
    """

    bank: ImageBank
    lr: Tensor  # the current rate of `optimizer`

    def __init__(self, settings: Settings, scenario: Scenario, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.settings = settings
        self.scenario = scenario
        self.shape = shape  # of an image: height, width, channels
        self.mixed = settings.precision == "bf16" and settings.encoder is None  # a head on features is in float32
        self.task = scenario.tasks[0]
        self.epoch = 0  # within the task, from 0
        self.task_ended = False
        self.train_indices = self.task.train
        self.optimizer: Optimizer | None = None
        self.logged = Logged()
        self.guarding = True
        self.memory_only = False
        self.has_guarded = False
        self.seed("memory")
        self.memory = make_memory(settings, scenario)
        self.network = self.new_network()
        self.teachers = nn.ModuleDict()

    def new_network(self, *purpose: str | int) -> Network:
        """A freshly initialised backbone, which depends only on the run's seed and `purpose`."""
        self.seed("network", *purpose)
        return make_network(self.settings, self.shape, len(self.scenario.classes))

    def teacher(self, *, batch_statistics: bool = False) -> Network:
        """The network as the previous task left it, frozen. All strategies share it; ask for it in `build`."""
        name = "batch_statistics" if batch_statistics else "running_statistics"
        if name not in self.teachers:
            if hasattr(self, "bank"):
                raise TrainingError("learner.teacher() must first be called in the strategy's build()")
            self.teachers[name] = self.network.frozen_copy(batch_statistics=batch_statistics)
        teacher = self.teachers[name]
        assert isinstance(teacher, Network)
        return teacher

    def update_teachers(self) -> None:
        for teacher in self.teachers.values():
            teacher.load_state_dict(self.network.state_dict())

    def random(self, *purpose: str | int) -> np.random.Generator:
        """The generator for one purpose in the current task."""
        return generator(self.settings.seed, "task", self.task.number, *purpose)

    def seed(self, *purpose: str | int) -> None:
        """Seed the global generators for one purpose in the current task."""
        seed_generators(derive(self.settings.seed, "torch", self.task.number, *purpose), self.device)

    def log(
        self, name: str, value: Any, *_: Any, reduce_fx: str | Callable[[Tensor], Tensor] = "mean", **__: Any
    ) -> None:
        """Lightning's `log`, from any hook. The next row of the history gets the values since the last, reduced."""
        self.logged.add(name, value, reduce_fx)

    def step_optimizer(self) -> None:
        """Apply the gradients that a hook outside the planned steps has left, as a planned step would."""
        self.clip_gradients_if_asked()
        if self.optimizer is not None:
            self.optimizer.step()
            self.optimizer.zero_grad()

    def clip_gradients_if_asked(self) -> None:
        if self.settings.optimizer.clip is not None:
            nn.utils.clip_grad_norm_(self.parameters(), self.settings.optimizer.clip, foreach=True)

    # Images

    @property
    def labels(self) -> Tensor:
        """The class of every image in the data set, on the device."""
        return self.bank.labels

    @property
    def at_hand(self) -> np.ndarray:
        """The task's training images that a hook may read: all, but none for an evaluation between two steps."""
        return self.task.train[:0] if self.memory_only else self.task.train

    @property
    def steps_per_epoch(self) -> int:
        return len(batch_sizes(len(self.train_indices), self.settings)) * self.settings.updates_per_batch

    def step(self, row: Row | dict[str, Tensor], shape: Shape = ONLY_STREAM) -> Step:
        return Step(self.network, self.bank, self.task, row, shape, mixed=self.mixed)

    def steps_over(
        self, indices: np.ndarray, *, batch_size: int | None = None, augment: np.random.Generator | None = None
    ) -> Iterator[Step]:
        """Steps outside training over the given images, in order. They are un-augmented unless given a generator.

        Their passes are in eval mode, which leaves BatchNorm's statistics alone, unless made inside `network.in_mode`.
        """
        indices = np.array(indices.cpu() if isinstance(indices, Tensor) else indices)
        self.permit(indices, "a pass between steps")
        size = batch_size or evaluation_batch_size(self.network, self.shape, self.device)
        columns = {f"{STREAM}.index": torch.from_numpy(indices).to(self.device)}
        if augment is not None:
            columns[f"{STREAM}.view"] = torch.from_numpy(self.bank.draw_views(indices.shape, augment)).to(self.device)

        def step_from(start: int) -> Step:
            step = self.step({name: values[start : start + size] for name, values in columns.items()})
            step.prefers_eval_mode = True
            return step

        return map(step_from, range(0, len(indices), size))

    @torch.no_grad()
    def features(self, indices: np.ndarray, network: Network | None = None) -> Tensor:
        """Evaluation-mode features of un-augmented images."""
        network = self.network if network is None else network
        with network.in_mode(training=False):
            parts = [step.forward(network=network).features for step in self.steps_over(indices)]
        return torch.cat(parts) if parts else self.lr.new_zeros(0, network.features)

    def permit(self, indices: np.ndarray, what: str) -> None:
        """Indices could reach any image. Refuse all but the task's and the memory's."""
        if not self.guarding or not len(indices):
            return
        if indices.dtype.kind not in "iu":
            raise TrainingError(f"{what} must be given data set indices, not values of type {indices.dtype}")
        self.has_guarded = True
        available = np.zeros(len(self.scenario.labels), dtype=bool)
        available[self.memory.items] = True
        if not self.memory_only:
            available[self.task.train] = available[self.train_indices] = True
        if indices.min() < 0 or indices.max() >= len(available) or not available[indices].all():
            if self.memory_only:
                raise TrainingError(
                    f"{what} holds images that are not in the memory, which is all that a readout sees under "
                    "eval_steps=. In prepare_readouts, use learner.at_hand in place of learner.task.train"
                )
            raise TrainingError(f"{what} holds images that are in neither the task nor the memory")

    @contextmanager
    def reading_only_the_memory(self) -> Iterator[None]:
        """Between two steps, the stream has passed some of the task's images and has not reached the others."""
        self.memory_only = True
        try:
            yield
        finally:
            self.memory_only = False

    @contextmanager
    def reading_any_image(self) -> Iterator[None]:
        """For measuring, never for training."""
        before, self.guarding = self.guarding, False
        try:
            yield
        finally:
            self.guarding = before
