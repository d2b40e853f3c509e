"""The contract between the training core and a method's ideas."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from lightning.pytorch import Callback
from torch import Tensor, nn
from torch.optim import Optimizer

from cl_sweeps.errors import SettingError
from cl_sweeps.training.evaluation import Evaluation, Readout
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step


@dataclass(frozen=True)
class Term:
    """One named part of the loss. With weight 0 it never runs; nor does it while a draw that it needs is empty."""

    loss: Callable[[Step], Tensor]
    weight: float = 1.0
    replaces: bool = False  # take the place of an earlier strategy's term of the same name
    concurrent: bool = False  # it changes no state, and shares nothing with other terms but batches and passes


class Strategy(nn.Module, Callback):
    """One idea, as a Lightning callback. Every hook is optional.

    State lives best in buffers, parameters and submodules, which are moved to the device. Attributes that hold plain
    data are checkpointed too. On resuming inside a task, `begin_task` does not run again.
    """

    # True promises that the per-step hooks can be replayed as a CUDA graph: they read no tensor's value on the host,
    # draw no torch random numbers, change no Python state, and take all that varies within a task from the plan.
    capturable = False
    replaces_head = False  # True if it leaves the network's head untrained, so that there is no `linear` readout
    needs = Needs()  # set it in the constructor if it depends on an argument
    transient: tuple[str, ...] = ()  # attributes that are set anew in each epoch, and so need no saving
    training_only: tuple[str, ...] = ()  # buffers and submodules that its readouts do not use; weights.pt omits them
    derived: tuple[str, ...] = ()  # those that `restore_derived` works out from the rest; a finished run omits them
    works_untrained: tuple[str, ...] = ()  # readouts that predict before any training, as forward transfer needs
    name = ""  # its key under `strategies`, set by the learner
    log: Callable[..., None]  # the learner's, once training begins

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Learner):  # it would become a submodule of its own submodule
            raise SettingError(
                f"{type(self).__name__} keeps the learner as self.{name}. Keep only what it needs of it."
            )
        super().__setattr__(name, value)
        if hasattr(type(self), name) and name in vars(self).get("_modules", ()):
            vars(self)[name] = value  # or a default in the class, such as `teacher = None`, would hide the submodule

    @property
    def state_key(self) -> str:
        return self.name

    def extend_network(self, learner: Learner) -> None:
        """Add or replace layers of the network. It runs for every strategy before any `build` copies the network."""

    def build(self, learner: Learner) -> None:
        """Allocate all state at its final size, on the CPU, without reading images. Raise SettingError to refuse."""

    def begin_task(self, learner: Learner) -> None:
        """Once per task, before anything else."""

    def train_indices(self, learner: Learner, indices: np.ndarray) -> np.ndarray:
        """The task's training set. It may hold the task's own images and those in the memory."""
        return indices

    def optimizers(self, learner: Learner) -> list[Optimizer]:
        """New optimisers for this task. Parameters that none of them takes are trained with the network's."""
        return []

    def terms(self, learner: Learner) -> dict[str, Term]:
        """This task's loss terms. It is also called before launch, when there are no images."""
        return {}

    def begin_epoch(self, learner: Learner) -> None:
        """Once per epoch, before it is planned."""

    def plan(self, plan: Plan) -> None:
        """Once per epoch: declare the memory draws and other random choices that the steps will use."""

    def before_step(self, step: Step) -> None:
        """Before the terms."""

    def adjust_gradients(self, step: Step) -> None:
        """Between the backward pass and the update."""

    def after_step(self, step: Step) -> None:
        """After the update, without gradients."""

    def end_task(self, learner: Learner) -> None:
        """Once per task, after the memory has taken its task-end items, and before evaluation."""

    def prepare_readouts(self, learner: Learner) -> None:
        """Before each evaluation: refresh the state that `readouts` use. Must not affect training."""

    def restore_derived(self) -> None:
        """Once a finished run's state is loaded: work out what `derived` names."""

    def readouts(self) -> dict[str, Readout]:
        """Further ways to predict: each maps a step, whose main batch is test images, to scores for all classes."""
        return {}

    def probe(self, step: Step) -> dict[str, Tensor]:
        """Scalars to log on diagnostic steps. It runs before the update, and cannot affect training."""
        return {}

    def measure(self, learner: Learner, evaluation: Evaluation) -> dict[str, float]:
        """Diagnostics to log after a task, from its test images. Must not affect training."""
        return {}

    def check(self, learner: Learner) -> list[str]:
        """Verify invariants after a task, raising TrainingError, and name those that were verified."""
        return []
