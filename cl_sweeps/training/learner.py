"""The LightningModule: a backbone, its strategies and its memory, on one scenario."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer

from cl_sweeps.backbones.network import Network
from cl_sweeps.data.augment import Augmenter
from cl_sweeps.data.images import Dataset
from cl_sweeps.data.levels import prepare
from cl_sweeps.data.scenarios.scenario import Scenario
from cl_sweeps.errors import SettingError, TrainingError
from cl_sweeps.memory import POLICIES, Memory
from cl_sweeps.seeds import derive, generator
from cl_sweeps.settings import Settings
from cl_sweeps.training.blocks import BlockRunner
from cl_sweeps.training.components import create
from cl_sweeps.training.device import seed_torch
from cl_sweeps.training.optimizers import make_optimizer
from cl_sweeps.training.plan import STREAM, Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Readout, Strategy

EVALUATION_PIXELS = {"cpu": 2**17, "cuda": 2**20}  # per batch: 128 and 1024 CIFAR images

_uploaded: WeakValueDictionary[tuple[str, torch.device], Tensor] = WeakValueDictionary()


class Learner(LightningModule):
    """Built on the CPU without images; `place` moves it to its device and gives it the data."""

    pixels: Tensor  # (N, H, W, C) uint8
    labels: Tensor
    augmenter: Augmenter
    lr: Tensor
    runner: BlockRunner

    def __init__(self, settings: Settings, scenario: Scenario, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings = settings
        self.scenario = scenario
        self.shape = shape
        self.mixed = settings.precision == "bf16"
        self.task = scenario.tasks[0]
        self.train_indices = self.task.train
        self.task_optimizers: list[Optimizer] = []
        self.optimizer: Optimizer | None = None
        policy = POLICIES[settings.memory] if settings.memory else Memory
        self.memory = policy(settings.buffer or 0, scenario, settings.epochs)
        self.strategies: list[Strategy] = []
        with torch.random.fork_rng(devices=[]):  # building seeds the generator, which is the caller's
            self.network = self.new_network()
            self.build_strategies()

    def build_strategies(self) -> None:
        for name, spec in self.settings.strategies.items():
            self.seed("create", name)
            strategy = create(spec, f"strategies.{name}")
            if not isinstance(strategy, Strategy):
                raise SettingError(f"strategies.{name}: {spec['_target_']} must be a subclass of cl_sweeps.Strategy.")
            strategy.name = name
            self.strategies.append(strategy)
        self.strategy = nn.ModuleDict({strategy.name: strategy for strategy in self.strategies})
        self.call("extend_network")
        self.call("build")

    def new_network(self, *purpose: str | int) -> Network:
        """A freshly initialised backbone, which depends only on the run's seed and `purpose`."""
        self.seed("network", *purpose)
        return create(self.settings.backbone, "backbone", shape=self.shape, classes=len(self.scenario.classes))

    def place(self, dataset: Dataset, device: torch.device) -> None:
        self.to(device)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.data.clone(memory_format=torch.channels_last)
        prepared = prepare(dataset, self.scenario.held_out)
        if (pixels := _uploaded.get((prepared.key, device))) is None:
            pixels = _uploaded[prepared.key, device] = torch.from_numpy(prepared.pixels).to(device)
        self.pixels = pixels
        self.labels = torch.from_numpy(self.scenario.labels).to(device)
        self.lr = torch.tensor(self.settings.lr, device=device)
        transform = self.settings.transform
        channels = self.shape[2]
        mean = transform.mean or (prepared.mean if transform.standardise else [0.0] * channels)
        std = transform.std or (prepared.std if transform.standardise else [1.0] * channels)
        self.augmenter = Augmenter(
            self.shape, pad=transform.pad, flip=transform.flip, mean=mean, std=std, device=device
        )

    # What strategies use

    def autocast(self, *, enabled: bool = True) -> AbstractContextManager[Any]:
        """Mixed precision for the backbone. Weights cast without gradients must not be reused where they are needed."""
        if not self.mixed:
            return ExitStack()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled, cache_enabled=torch.is_grad_enabled())

    def random(self, *purpose: str | int) -> np.random.Generator:
        """The generator for one purpose in the current task."""
        return generator(self.settings.seed, "task", self.task.number, *purpose)

    def steps_over(
        self, indices: np.ndarray, *, batch_size: int | None = None, augment: np.random.Generator | None = None
    ) -> Iterator[Step]:
        """Steps outside training over the given images, in order. They are un-augmented unless given a generator."""
        size = batch_size or max(1, EVALUATION_PIXELS.get(self.device.type, 1) // (self.shape[0] * self.shape[1]))
        columns = {f"{STREAM}.index": torch.from_numpy(indices).to(self.device)}
        if augment is not None:
            columns[f"{STREAM}.view"] = torch.from_numpy(self.augmenter.draw_views(indices.shape, augment)).to(
                self.device
            )
        for start in range(0, len(indices), size):
            yield Step(self, {name: values[start : start + size] for name, values in columns.items()})

    @torch.no_grad()
    def features(self, indices: np.ndarray, network: Network | None = None) -> Tensor:
        """Evaluation-mode features of un-augmented images."""
        network = self.network if network is None else network
        with network.in_mode(training=False):
            parts = [step.forward(network=network).features for step in self.steps_over(indices)]
        return torch.cat(parts) if parts else self.lr.new_zeros(0, network.features)

    def available(self) -> np.ndarray:
        """A mask of the images that may be trained on now: the task's and the memory's."""
        mask = np.zeros(len(self.scenario.labels), dtype=bool)
        mask[self.task.train] = mask[self.memory.items] = True
        return mask

    # What the task loop uses

    @property
    def steps_per_epoch(self) -> int:
        whole, rest = divmod(len(self.train_indices), self.settings.batch_size)
        return whole + (rest > 0 and not (self.settings.drop_last and whole))

    def seed(self, *purpose: str | int) -> None:
        seed_torch(derive(self.settings.seed, "torch", self.task.number, *purpose), self.device)

    def call(self, hook: str) -> None:
        """Call a hook of every strategy, each with torch's generator seeded for it alone."""
        for strategy in self.strategies:
            self.seed(hook, strategy.name)
            getattr(strategy, hook)(self)

    def begin_task(self) -> None:
        self.call("begin_task")
        indices = self.task.train
        for strategy in self.strategies:
            indices = strategy.train_indices(self, indices)
        if not self.available()[indices].all():
            raise TrainingError("train_indices holds images that are in neither the task nor the memory")
        self.train_indices = indices

    def make_optimizers(self) -> None:
        own = [optimizer for strategy in self.strategies for optimizer in strategy.optimizers(self)]
        taken = {
            id(parameter) for optimizer in own for group in optimizer.param_groups for parameter in group["params"]
        }
        if self.optimizer is None or self.settings.optimizer.restart:
            parameters = [
                parameter for parameter in self.parameters() if parameter.requires_grad and id(parameter) not in taken
            ]
            self.optimizer = make_optimizer(parameters, self.settings, self.lr) if parameters else None
        self.task_optimizers = own if self.optimizer is None else [self.optimizer, *own]

    def make_plan(self, epoch: int) -> Plan:
        plan = Plan(self, epoch)
        for strategy in self.strategies:
            strategy.plan(plan)
        return plan

    def end_task(self) -> None:
        self.memory.end_task(self.task, self.random("memory"), lambda indices: self.features(indices).cpu().numpy())
        self.call("end_task")

    def readouts(self) -> dict[str, Readout]:
        found: dict[str, Readout] = {}
        if not any(strategy.replaces_head for strategy in self.strategies):
            found["linear"] = lambda step: step.forward().logits
        for strategy in self.strategies:
            found |= strategy.readouts()
        return found

    # Lightning's hooks. One of its batches is a block of steps.

    def configure_optimizers(self) -> list[Optimizer]:
        return self.task_optimizers

    def transfer_batch_to_device(self, batch: range, device: torch.device, dataloader_idx: int) -> range:
        return batch

    def on_train_epoch_start(self) -> None:
        self.runner.start_epoch(self.make_plan(self.current_epoch))

    def training_step(self, block: range) -> dict[str, float]:
        return self.runner.run(block)
