"""Run a task's steps in blocks, with one wait for the device and one log row per block."""

from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor, nn

from cl_sweeps.errors import Diverged, TrainingError
from cl_sweeps.seeds import derive
from cl_sweeps.settings import Execution
from cl_sweeps.training.components import has_own_code
from cl_sweeps.training.cuda.graphs import Graphs
from cl_sweeps.training.device import others_may_run, runs_alone, seed_generators, seed_torch
from cl_sweeps.training.diagnostics import PROBE_EVERY, probed_steps
from cl_sweeps.training.hooks import STEP_HOOKS
from cl_sweeps.training.logged import finite_numbers
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.row import Row
from cl_sweeps.training.strategy import Term
from cl_sweeps.training.untrained import refuse_untrained
from cl_sweeps.training.update import Update

BLOCK_STEPS = 50


def capturable(learner: MethodLearner) -> bool:
    """Dropout is ruled out because torch's generator is global: runs that share a GPU would disturb each other."""
    drops = any(isinstance(layer, nn.Dropout) and layer.p > 0 for layer in learner.network.modules())
    promised = learner.network.capturable and all(strategy.capturable for strategy in learner.strategies)
    return promised and not drops and not learner.hooked(*STEP_HOOKS)


def uses_graphs(learner: MethodLearner, execution: Execution) -> bool:
    return execution.graphs and learner.device.type == "cuda" and capturable(learner)


class BlockRunner(Callback):
    """A Lightning batch is a whole block, or a single step if any hook of Lightning's is to fire at each."""

    def __init__(self, learner: MethodLearner, execution: Execution, terms: dict[str, Term] | None = None) -> None:
        self.learner = learner
        use_graphs = uses_graphs(learner, execution)
        self.update = Update(learner, terms, overlap=use_graphs and runs_alone())
        self.graphs = Graphs(self.update) if use_graphs else None
        self.queued: list[tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = []
        # Shipped parts draw from torch's generator alone, and seeding the others shows in a small network's time.
        self.seed_step = seed_generators if has_own_code(learner.settings) else seed_torch
        self.steps = steps = learner.steps_per_epoch
        self.watched = bool(learner.hooked(*STEP_HOOKS))
        size = 1 if self.watched else BLOCK_STEPS
        self.batches = [range(start, min(start + size, steps)) for start in range(0, steps, size)]
        every = PROBE_EVERY[learner.device.type] if execution.diagnostics_every is None else execution.diagnostics_every
        total = steps * learner.settings.epochs
        self.probes = probed_steps(every, total, learner.task.number, len(learner.scenario.tasks))

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self.update.trainer = trainer

    def teardown(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        """A Trainer is freed only by the garbage collector, which would let many tasks' plans pile up."""
        for name in ("table", "shapes", "timeline"):
            vars(self).pop(name, None)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.start_epoch(self.learner.make_plan(trainer.current_epoch))
        self.show_rate(0)

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Any, index: int) -> None:
        self.show_rate(batch.start)

    def show_rate(self, position: int) -> None:
        """Let callbacks read the rate of the coming step from the optimiser."""
        if self.watched:
            self.update.set_rate(Row(self.table[position], self.shapes[position])["lr"])

    def start_epoch(self, plan: Plan) -> None:
        self.table, self.shapes = plan.pack(self.learner.device)
        self.timeline = plan.timeline
        self.epoch = plan.epoch
        self.first_step = plan.epoch * plan.steps
        self.seed = derive(self.learner.settings.seed, "step", plan.task.number) + self.first_step

    def run(self, steps: range) -> None:
        for position in steps:
            values, shape = self.table[position], self.shapes[position]
            probe = self.first_step + position in self.probes
            if self.graphs is not None and not probe and (graph := self.graphs.ready(values, shape)):
                self.queued.append((*graph, values))
                continue
            self.replay_queued()
            self.timeline.advance(position)
            self.seed_step(self.seed + position, self.learner.device)
            logged_before = self.learner.logged.calls
            self.update(values, shape, probe=probe)
            if self.learner.logged.calls > logged_before and not probe:
                self.graphs = None  # a replay would log nothing
        self.replay_queued()
        self.timeline.advance(steps.stop)

    def block_ending_at(self, stop: int) -> range | None:
        if stop % BLOCK_STEPS == 0 or stop == self.steps:
            return range((stop - 1) // BLOCK_STEPS * BLOCK_STEPS, stop)
        return None

    def report(self, block: range) -> dict[str, float]:
        """Wait for a block's steps, and return each term's mean over them with the last probe's diagnostics."""
        with others_may_run():
            losses = self.update.log[block.start : block.stop].cpu().numpy()
        self.check_finite(losses, block)
        if block.stop == self.steps:
            self.check_gradients()
        means = dict(zip(self.update.terms, losses.mean(axis=0, dtype=np.float64).tolist(), strict=True))
        probed, self.update.probed = finite_numbers(self.update.probed, "a probe"), {}
        return {"loss/total": sum(means.values()), **{f"loss/{name}": mean for name, mean in means.items()}, **probed}

    def check_gradients(self) -> None:
        """After an epoch: a term that has had a value, but never a gradient, is cut off from the weights."""
        if has_own_code(self.learner.settings):
            refuse_untrained(self.learner)
        for column, name in enumerate(self.update.terms):
            if name not in self.update.with_gradient and self.update.log[:, column].any():
                raise TrainingError(
                    f"the loss term {name!r} has no gradient, so it trains nothing. Look for no_grad, .detach() or "
                    ".item(). To watch a value without training on it, use self.log()"
                )

    def replay_queued(self) -> None:
        if self.queued:
            with others_may_run():
                for graph, row, values in self.queued:
                    row.copy_(values)
                    graph.replay()
            self.queued.clear()

    def check_finite(self, losses: np.ndarray, block: range) -> None:
        """Name the terms of the first bad step: after it, the weights have spoilt all the others."""
        bad = ~np.isfinite(losses)
        if bad.any():
            first = int(bad.any(axis=1).argmax())
            names = ", ".join(
                f"{name} = {losses[first, i]}" for i, name in enumerate(self.update.terms) if bad[first, i]
            )
            raise Diverged(
                f"the loss is not finite ({names}) in task {self.learner.task.number}, epoch {self.epoch + 1}, "
                f"step {block[first] + 1}. Lower lr= or lambda="
            )
