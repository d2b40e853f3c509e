"""One optimiser step. The same code runs eagerly and is captured as a CUDA graph."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.errors import SettingError
from cl_sweeps.training.cuda.lanes import Lanes, side_streams
from cl_sweeps.training.diagnostics import probe_step
from cl_sweeps.training.plan import Row, Shape
from cl_sweeps.training.step import EmptyBatch, Step
from cl_sweeps.training.strategy import Term

if TYPE_CHECKING:
    from cl_sweeps.training.learner import Learner


def cross_entropy(step: Step) -> Tensor:
    output = step.forward()
    return F.cross_entropy(output.logits, output.labels)


def collect_terms(learner: Learner) -> dict[str, Term]:
    """The current task's terms: `ce` on the main batch, then each strategy's in order."""
    terms = {"ce": Term(cross_entropy, concurrent=True)}
    for strategy in learner.strategies:
        for name, term in strategy.terms(learner).items():
            if name in terms and not term.replaces:
                raise SettingError(
                    f"Strategy {strategy.name!r} adds a loss term named {name!r}, which this method has already. "
                    "Rename it, or give the Term replaces=True."
                )
            terms[name] = term
    return {name: term for name, term in terms.items() if term.weight != 0}


class Update:
    """The current task's step. It leaves each term's weighted value in `log`, and never waits for the device."""

    def __init__(self, learner: Learner, *, overlap: bool = False) -> None:
        """`overlap` gives each term a CUDA stream, if all of them allow it."""
        self.learner = learner
        self.terms = collect_terms(learner)
        overlap = overlap and len(self.terms) > 1 and all(term.concurrent for term in self.terms.values())
        self.streams = side_streams(learner.device) if overlap else []
        self.log = torch.zeros(learner.steps_per_epoch, len(self.terms), device=learner.lr.device)
        self.zero = self.log.new_zeros(())
        self.probed: dict[str, Tensor] = {}

    def __call__(self, values: Tensor, shape: Shape, *, probe: bool = False) -> None:
        learner = self.learner
        step = Step(learner, Row(values, shape), shape)
        if self.backward(step, probe=probe):
            for strategy in learner.strategies:
                with suppress(EmptyBatch):
                    strategy.adjust_gradients(step)
            learner.lr.copy_(step["lr"])
            for optimizer in learner.task_optimizers:
                optimizer.step()
                optimizer.zero_grad()
        with torch.no_grad():
            for strategy in learner.strategies:
                with suppress(EmptyBatch):
                    strategy.after_step(step)

    def backward(self, step: Step, *, probe: bool = False) -> bool:
        """Compute the terms and their summed gradient. False if every term had to be skipped."""
        step.lanes = Lanes(self.streams)
        with step.sharing_weights():
            for name, term in self.terms.items():
                with step.lanes.next_lane(), suppress(EmptyBatch):
                    value = term.loss(step)
                    step.losses[name] = value if term.weight == 1 else term.weight * value
        step.lanes.join()
        if not self.terms:
            return False
        losses = torch.stack([step.losses.get(name, self.zero) for name in self.terms])
        self.log.index_copy_(0, step["position"][None], losses.detach()[None])
        if not losses.requires_grad:
            return False
        if probe:
            self.probed = probe_step(step)
        losses.sum().backward()
        step.lanes.join()
        return True
