"""Run a task's steps in blocks, with one wait for the device and one log row per block."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from cl_sweeps.errors import TrainingError
from cl_sweeps.seeds import derive
from cl_sweeps.settings import Execution
from cl_sweeps.training.cuda.graphs import Graphs
from cl_sweeps.training.device import others_may_run, runs_alone, seed_torch
from cl_sweeps.training.diagnostics import PROBE_EVERY
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.update import Update

if TYPE_CHECKING:
    from cl_sweeps.training.learner import Learner

BLOCK_STEPS = 50


def capturable(learner: Learner) -> bool:
    """Dropout is ruled out because torch's generator is global: runs that share a GPU would disturb each other."""
    drops = any(isinstance(layer, nn.Dropout) and layer.p > 0 for layer in learner.network.modules())
    return not drops and all(strategy.capturable for strategy in learner.strategies)


def uses_graphs(learner: Learner, execution: Execution) -> bool:
    return execution.graphs and learner.device.type == "cuda" and capturable(learner)


class BlockRunner:
    def __init__(self, learner: Learner, execution: Execution) -> None:
        self.learner = learner
        use_graphs = uses_graphs(learner, execution)
        self.update = Update(learner, overlap=use_graphs and runs_alone())
        self.graphs = Graphs(self.update) if use_graphs else None
        self.queued: list[tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = []
        steps = learner.steps_per_epoch
        self.blocks = [range(start, min(start + BLOCK_STEPS, steps)) for start in range(0, steps, BLOCK_STEPS)]
        every = PROBE_EVERY[learner.device.type] if execution.diagnostics_every is None else execution.diagnostics_every
        total = steps * learner.settings.epochs
        self.probes = range(min(every, total) // 2, total, every) if every else range(0)

    def start_epoch(self, plan: Plan) -> None:
        self.table, self.shapes = plan.pack(self.learner.device)
        self.epoch = plan.epoch
        self.first_step = plan.epoch * plan.steps
        self.seed = derive(self.learner.settings.seed, "step", plan.task.number) + self.first_step

    def run(self, block: range) -> dict[str, float]:
        """Train the block's steps, and return each term's mean over them with the last probe's diagnostics."""
        self.update.probed = {}
        for position in block:
            values, shape = self.table[position], self.shapes[position]
            probe = self.first_step + position in self.probes
            if self.graphs is not None and not probe and (graph := self.graphs.ready(values, shape)):
                self.queued.append((*graph, values))
            else:
                self.replay_queued()
                seed_torch(self.seed + position, self.learner.device)
                self.update(values, shape, probe=probe)
        self.replay_queued()
        with others_may_run():
            losses = self.update.log[block.start : block.stop].cpu().numpy()
        self.check_finite(losses, block)
        means = dict(zip(self.update.terms, losses.mean(axis=0, dtype=np.float64).tolist(), strict=True))
        probed = {name: value.item() for name, value in self.update.probed.items()}
        return {
            "loss/total": sum(means.values()),
            **{f"loss/{name}": mean for name, mean in means.items()},
            **{name: value for name, value in probed.items() if math.isfinite(value)},
        }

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
            raise TrainingError(
                f"the loss is not finite ({names}) in task {self.learner.task.number}, epoch {self.epoch + 1}, "
                f"step {block[first] + 1}. Lower lr= or lambda="
            )
