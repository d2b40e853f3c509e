"""One optimiser step. The same code runs eagerly and is captured as a CUDA graph."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.data.units import unmarked
from cl_sweeps.errors import SettingError, TrainingError
from cl_sweeps.training.cuda.lanes import Lanes, side_streams
from cl_sweeps.training.diagnostics import probe_gradients, probe_strategies
from cl_sweeps.training.hooks import GRADIENT_HOOKS
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.optimizers import show_gradients
from cl_sweeps.training.row import Row, Shape
from cl_sweeps.training.step import EmptyBatch, Stage, Step
from cl_sweeps.training.strategy import Term


def cross_entropy(step: Step) -> Tensor:
    output = step.forward()
    return F.cross_entropy(output.logits, output.labels)


def collect_terms(learner: MethodLearner) -> dict[str, Term]:
    """The current task's terms: `ce` on the main batch, then each strategy's in order."""
    terms = {"ce": Term(cross_entropy, concurrent=True)}
    for strategy in learner.strategies:
        own = strategy.terms(learner)
        if not isinstance(own, Mapping) or not all(
            isinstance(one, Term) and callable(one.loss) for one in own.values()
        ):
            raise SettingError(
                f"terms of strategies.{strategy.name} must return a dict such as {{'mine': Term(self.loss, weight)}}, "
                "where loss is a function of a step; or {} for none."
            )
        for name, term in own.items():
            if name == "total" or (name in terms and not term.replaces):
                raise SettingError(
                    f"Strategy {strategy.name!r} adds a loss term named {name!r}, which this method has already. "
                    "Rename it, or give the Term replaces=True."
                )
            terms[name] = term
    return {name: term for name, term in terms.items() if term.weight != 0}


class Update:
    """The current task's step. It leaves each term's weighted value in `log`, and never waits for the device."""

    def __init__(self, learner: MethodLearner, terms: dict[str, Term] | None = None, *, overlap: bool = False) -> None:
        """`overlap` gives each term a CUDA stream, if all of them allow it."""
        self.learner = learner
        self.terms = collect_terms(learner) if terms is None else terms
        overlap = overlap and len(self.terms) > 1 and all(term.concurrent for term in self.terms.values())
        self.streams = side_streams(learner.device) if overlap else []
        self.log = torch.zeros(learner.steps_per_epoch, len(self.terms), device=learner.lr.device)
        self.zero = self.log.new_zeros(())
        self.probed: dict[str, Any] = {}
        self.with_gradient: set[str] = set()  # the terms that have had one
        self.vetted: set[str] = set()
        self.hooked = {hook: learner.hooked(hook) for hook in GRADIENT_HOOKS}
        self.trainer: Trainer | None = None  # Lightning's hooks fire only inside a fit

    def __call__(self, values: Tensor, shape: Shape, *, probe: bool = False) -> None:
        learner = self.learner
        step = learner.step(Row(values, shape), shape)
        step.stage, step.vetted = Stage.BEFORE_UPDATE, self.vetted
        self.call("before_step", step)
        if self.backward(step, probe=probe):
            self.call("adjust_gradients", step)
            self.set_rate(step["lr"])
            self.apply_gradients()
        step.stage = Stage.AFTER_UPDATE
        with torch.no_grad():
            self.call("after_step", step)

    def call(self, hook: str, step: Step) -> None:
        for strategy in self.learner.strategies:
            with suppress(EmptyBatch):
                getattr(strategy, hook)(step)

    def fire(self, hook: str, *arguments: Any) -> None:
        if self.trainer is not None:
            for callback in self.hooked[hook]:
                getattr(callback, hook)(self.trainer, self.learner, *arguments)

    def backward(self, step: Step, *, probe: bool = False) -> bool:
        """Compute the terms and their summed gradient. False if every term had to be skipped."""
        step.stage, step.lanes = Stage.BEFORE_UPDATE, Lanes(self.streams)
        with step.sharing_weights():
            for name, term in self.terms.items():
                with step.lanes.next_lane(), suppress(EmptyBatch):
                    value = self.as_loss(name, term.loss(step))
                    step.losses[name] = value if term.weight == 1 else term.weight * value
        step.lanes.join()
        if not self.terms:
            return False
        losses = torch.stack([step.losses.get(name, self.zero) for name in self.terms])
        self.log.index_copy_(0, step["position"][None], losses.detach()[None])
        if not losses.requires_grad:
            return False
        if probe:
            self.probed = probe_gradients(step)
        total = losses.sum()
        self.fire("on_before_backward", total)
        total.backward()
        step.lanes.join()
        if probe:
            self.probed |= probe_strategies(step, self.learner.strategies)
        self.fire("on_after_backward")
        return True

    def as_loss(self, name: str, value: Any) -> Tensor:
        if isinstance(value, int | float):
            return self.zero + value
        if not isinstance(value, Tensor) or value.numel() != 1:
            found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
            raise TrainingError(f"the loss term {name!r} must return one number, such as a .mean(), not {found}")
        if value.requires_grad:
            self.with_gradient.add(name)
        return unmarked(value.reshape(()) if value.ndim else value).float()

    def set_rate(self, rate: Tensor) -> None:
        self.learner.refuse_schedulers()
        self.learner.lr.copy_(rate)
        self.learner.note_rate()

    def apply_gradients(self) -> None:
        learner = self.learner
        if self.hooked["on_before_optimizer_step"]:
            for optimizer in learner.task_optimizers:
                show_gradients(optimizer)
                self.fire("on_before_optimizer_step", optimizer)
        learner.clip_gradients_if_asked()
        for optimizer in learner.task_optimizers:
            optimizer.step()
            self.fire("on_before_zero_grad", optimizer)
            optimizer.zero_grad()
