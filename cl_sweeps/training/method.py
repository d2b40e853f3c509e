"""A learner with its method's strategies: it builds them, and calls their hooks for each task and epoch."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback
from torch import nn
from torch.optim import Optimizer

from cl_sweeps.backbones.network import store_channels_last
from cl_sweeps.data.bank import ImageBank
from cl_sweeps.data.scenarios.scenario import Scenario
from cl_sweeps.errors import SettingError, TrainingError
from cl_sweeps.settings import Settings
from cl_sweeps.training.callbacks import make_callbacks
from cl_sweeps.training.components import create
from cl_sweeps.training.device import own_generators
from cl_sweeps.training.evaluation import Readout, linear_readout
from cl_sweeps.training.hooks import overrides, verify_hooks
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.loose_state import LooseState
from cl_sweeps.training.needs import verify_needs
from cl_sweeps.training.optimizers import final_rate, make_optimizer, parameters_of
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.retrieval import Retrieval
from cl_sweeps.training.strategy import Strategy


class MethodLearner(Learner):
    loose_state: LooseState
    train_steps: Callable[[range], Any]  # the task loop sets it for each fit

    def __init__(
        self, settings: Settings, scenario: Scenario, shape: tuple[int, ...], *, finished: bool = False
    ) -> None:
        """A `finished` run is rebuilt only to predict, so nothing that concerns training is refused."""
        with own_generators():
            super().__init__(settings, scenario, shape)
            self.automatic_optimization = False
            self.task_optimizers: list[Optimizer] = []
            self.callbacks = {} if finished else make_callbacks(settings)
            self.strategies = [self.make_strategy(name, spec) for name, spec in settings.strategies.items()]
            self.strategy = nn.ModuleDict({strategy.name: strategy for strategy in self.strategies})
            if not finished:
                self.verify()
            self.call("extend_network")
            self.call("build")
            self.refuse_lazy_layers()

    def refuse_lazy_layers(self) -> None:
        for name, tensor in self.strategy.state_dict(keep_vars=True).items():
            if nn.parameter.is_lazy(tensor):
                raise SettingError(
                    f"strategies.{name} belongs to a lazy layer, but build() must give it its size. "
                    "learner.network.features is the number of features."
                )

    def make_strategy(self, name: str, spec: dict[str, Any]) -> Strategy:
        self.seed("create", name)
        strategy = create(spec, f"strategies.{name}")
        if not isinstance(strategy, Strategy):
            raise SettingError(f"strategies.{name}: {spec['_target_']} must be a subclass of cl_sweeps.Strategy.")
        strategy.name = name
        return strategy

    def verify(self) -> None:
        for strategy in self.strategies:
            verify_hooks(strategy, Strategy, f"strategies.{strategy.name}")
            kind = type(strategy)
            if kind.state_dict is not Strategy.state_dict or kind.load_state_dict is not Strategy.load_state_dict:
                raise SettingError(
                    f"strategies.{strategy.name}: its own state_dict and load_state_dict would never be called. "
                    "Remove them: buffers and plain attributes are saved without."
                )
        # A missing memory is the plainer reason, so needs of a readout come last.
        for strategy in sorted(self.strategies, key=lambda strategy: bool(strategy.needs.class_mean_readouts)):
            verify_needs(strategy.needs, self)

    def place(self, bank: ImageBank) -> None:
        """Move to the bank's device, ready to train on its images."""
        self.to(bank.labels.device)
        store_channels_last(self)
        self.bank = bank
        self.lr = torch.tensor(self.settings.lr, device=self.device)
        self.loose_state = LooseState(self, self.strategy, self.callbacks)
        for strategy in self.strategies:  # Lightning does this too, but only once a fit has begun
            vars(strategy).update(log=self.log, log_dict=self.log_dict)

    def hooked(self, *hooks: str) -> list[Callback]:
        """The strategies and callbacks that have any of these hooks of Lightning's."""
        return [one for one in (*self.strategies, *self.callbacks.values()) if overrides(one, *hooks)]

    def call(self, hook: str) -> None:
        """Call a hook of every strategy, each with the global generators seeded for it alone."""
        for strategy in self.strategies:
            self.seed(hook, strategy.name)
            getattr(strategy, hook)(self)

    def begin_task(self) -> None:
        self.task_ended, self.epoch, self.train_indices = False, 0, self.task.train
        if not self.network.training:  # a hook that ended the last task has left it so
            self.network.train()
        self.call("begin_task")
        indices = self.task.train
        for strategy in self.strategies:
            self.seed("train_indices", strategy.name)
            indices = np.asarray(strategy.train_indices(self, indices))
            if indices.ndim != 1:
                raise TrainingError(f"train_indices of strategies.{strategy.name} must return an array of indices")
        if indices is not self.task.train:
            self.permit(indices, "train_indices")
        self.train_indices = indices.astype(np.int64)

    def own_optimizers(self, strategy: Strategy) -> list[Optimizer]:
        self.seed("optimizers", strategy.name)
        found = strategy.optimizers(self)
        if not isinstance(found, list | tuple) or not all(isinstance(one, Optimizer) for one in found):
            raise SettingError(
                f"optimizers of strategies.{strategy.name} must return a list of optimisers, and no scheduler. "
                "Step a scheduler in after_step."
            )
        return list(found)

    def make_optimizers(self) -> None:
        own = [optimizer for strategy in self.strategies for optimizer in self.own_optimizers(strategy)]
        taken = {parameter for optimizer in own for parameter in parameters_of(optimizer)}
        if self.optimizer is None or self.settings.optimizer.restart:
            live = set(self.network.parameters())  # one that is frozen now may be thawed later
            parameters = [one for one in self.parameters() if (one.requires_grad or one in live) and one not in taken]
            self.optimizer = make_optimizer(parameters, self.settings, self.lr) if parameters else None
        self.task_optimizers = own if self.optimizer is None else [self.optimizer, *own]
        self.note_rate()

    def note_rate(self) -> None:
        """Call it after writing to `lr`, so that `refuse_schedulers` can tell when anyone else has."""
        self.rate_writes = self.lr._version

    def refuse_schedulers(self) -> None:
        """Each step takes its rate from the plan, which would undo any other change to it."""
        groups = [] if self.optimizer is None else self.optimizer.param_groups
        replaced = any(group["lr"] is not self.lr or "initial_lr" in group for group in groups[:1])
        if replaced or self.lr._version != self.rate_writes:
            raise SettingError(
                "A scheduler or a hook changes the learning rate of the network's optimiser, which is planned ahead. "
                "Use optimizer.schedule=, optimizer.warmup= or optimizer.milestones=, or set plan.rates in plan()."
            )

    def make_plan(self, epoch: int) -> Plan:
        self.epoch = epoch
        for strategy in self.strategies:
            self.seed("begin_epoch", strategy.name, epoch)
            strategy.begin_epoch(self)
        plan = Plan(
            self.settings, self.task, epoch, self.train_indices, bank=self.bank, memory=self.memory, permit=self.permit
        )
        # A retrieval rule replaces the draws of all the others.
        for strategy in sorted(self.strategies, key=lambda strategy: isinstance(strategy, Retrieval)):
            self.seed("plan", strategy.name, epoch)
            strategy.plan(plan)
        return plan

    def end_task(self) -> None:
        self.task_ended = True
        if self.settings.optimizer.schedule != "constant":  # it has ended at 0, and a hook may still train
            self.lr.fill_(final_rate(self.settings))
            self.note_rate()
        self.seed("memory", "end_task")
        self.memory.finish_task(self.task, self.random("memory"), lambda indices: self.features(indices).cpu().numpy())
        self.call("end_task")
        self.update_teachers()

    def prepare_readouts(self, only: str | None = None) -> None:
        """Before an evaluation. If it is by `only` one readout, strategies that offer only others are passed over."""
        with self.network.in_mode(training=False):
            for strategy in self.strategies:
                if only is None or only in (offered := strategy.readouts()) or not offered:
                    self.seed("prepare_readouts", strategy.name)
                    strategy.prepare_readouts(self)
        self.seed("evaluate")

    def readouts(self) -> dict[str, Readout]:
        found: dict[str, Readout] = {}
        if not any(strategy.replaces_head for strategy in self.strategies):
            found["linear"] = linear_readout
        for strategy in self.strategies:
            own = strategy.readouts()
            if not isinstance(own, Mapping) or not all(map(callable, own.values())):
                raise SettingError(f"readouts of strategies.{strategy.name} must return a dict of functions by name.")
            found |= own
        return found

    # Lightning's hooks. One of its batches is a range of steps.

    def configure_optimizers(self) -> list[Optimizer]:
        return self.task_optimizers

    def transfer_batch_to_device(self, batch: range, device: torch.device, dataloader_idx: int) -> range:
        return batch

    def training_step(self, steps: range) -> Any:
        return self.train_steps(steps)
