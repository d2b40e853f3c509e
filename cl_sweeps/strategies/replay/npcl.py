"""NPCL (Jha et al., "Neural Processes for Uncertainty-Aware Continual Learning", NeurIPS 2023).

A neural process replaces the classifier. For a batch S with context R ⊂ S, and one draw D in a separate pass:

    E(S) = CE + global_kl·KL(q_G(S) ‖ q_G(R)) + task_kl·Σ_j KL(q_j(S) ‖ q_j(R))
    L = E(x) + E(D) + global_drift·Σ_{j<t} KL(q_G(D) ‖ G_j) + task_drift·Σ_{j<t, j in D} KL(q_j(D) ‖ Q_j)

R is the first row of each class, topped up at random to a quarter of `batch_size`. G_j and Q_j are q_G and q_j as task
j ended, averaged over its batches, each joined with a draw. The rate rises from 1e-5 over the first half of each task,
unless `optimizer.warmup` is set.
To predict, the whole memory is the context: of the tasks' latents, the one with the lowest mean entropy gives its mean
logits. They are sampled once per evaluation, so a saved model is deterministic.

Inferred: the release cannot run, so E(D) mirrors E(x), and each KL of a task is averaged over the Monte Carlo passes.
Departures: the stream's context rows are repeated as targets after the backbone, not before it. G_j and Q_j come from
eval-mode features of un-augmented images. In a set of more than 1,024 rows, which only a large memory is, each row
attends to 1,024 evenly spaced ones as the latents are inferred. Test images attend to the whole memory.
"""

import math
from functools import partial
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.settings import Share
from cl_sweeps.strategies.replay.npcl_head import HEADS, Gaussian, NeuralProcess
from cl_sweeps.training.evaluation import Readout
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.row import STREAM
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term

FIRST_RATE = 1e-5


def choose_context(labels: Tensor, size: int) -> Tensor:
    """The first row of each class, and random others if those are fewer than `size`."""
    first = ~(labels[:, None] == labels).tril(-1).any(dim=1)
    order = (torch.rand(len(labels), device=labels.device) - first.float()).argsort(stable=True)
    return order[: max(size, int(first.sum()))]


def least_uncertain(logits: Tensor) -> Tensor:
    """(rows, tasks, passes, classes) to each row's mean logits under the task with the lowest mean entropy."""
    entropy = torch.special.entr(logits.softmax(dim=3)).sum(dim=3).mean(dim=2)
    return logits.mean(dim=2).take_along_dim(entropy.argmin(dim=1)[:, None, None], dim=1)[:, 0]


class Npcl(Strategy):
    replaces_head = True
    needs = Needs(
        disjoint_tasks=True,
        new_classes="it tells an image's task by its class",
        memory="it predicts with the memory as its context",
    )
    remembered: Tensor  # (tasks, G or Q, mean or standard deviation, width)
    context: Tensor  # (keys or values, slots, width), of which the first `counts.sum()` slots are in use
    samples: Tensor  # (tasks, passes, width)
    counts: Tensor  # of each task's images in the context

    def __init__(
        self,
        width: Annotated[int, Field(ge=HEADS, le=2048, multiple_of=HEADS)],
        passes: Annotated[int, Field(ge=1, le=256)],
        dropout: Share,
        global_kl: float,
        task_kl: float,
        global_drift: float,
        task_drift: float,
    ) -> None:
        super().__init__()
        self.width = width
        self.passes = passes
        self.dropout = dropout
        self.kl_weights = {"global_kl": global_kl, "task_kl": task_kl}
        self.drift_weights = {"global_drift": global_drift, "task_drift": task_drift}

    def build(self, learner: Learner) -> None:
        self.context_size = math.ceil(learner.settings.batch_size / 4)
        blocks = [task.current for task in learner.scenario.tasks]
        self.process = NeuralProcess(learner.network.features, blocks, self.width)
        self.register_buffer("remembered", torch.ones(len(blocks), 2, 2, self.width))
        self.register_buffer("context", torch.zeros(2, learner.memory.slots, self.width))
        self.register_buffer("samples", torch.zeros(len(blocks), self.passes, self.width))
        self.register_buffer("counts", torch.zeros(len(blocks), dtype=torch.int64))

    def plan(self, plan: Plan) -> None:
        plan.draw("replay")
        if not plan.settings.optimizer.warmup:
            progress = (plan.epoch + np.arange(plan.steps) / plan.steps) / plan.settings.epochs
            plan.rates = FIRST_RATE + (plan.rates - FIRST_RATE) * np.minimum(2 * progress, 1)

    def terms(self, learner: Learner) -> dict[str, Term]:
        weights = {"ce": 1.0, **self.kl_weights}
        terms = {part: Term(partial(self.part, STREAM, part), weight, part == "ce") for part, weight in weights.items()}
        weights |= self.drift_weights if learner.task.number > 1 else {}
        return terms | {f"replay_{part}": Term(partial(self.part, "replay", part), w) for part, w in weights.items()}

    def part(self, name: str, part: str, step: Step) -> Tensor:
        if f"npcl.{name}.{part}" not in step.shared:
            step.shared |= {f"npcl.{name}.{key}": value for key, value in self.losses(step, name).items()}
        return step.shared[f"npcl.{name}.{part}"]

    def losses(self, step: Step, name: str) -> dict[str, Tensor]:
        output, process = step.forward(name), self.process
        features, labels = output.features, output.labels
        rows = choose_context(labels, self.context_size)
        context = features[rows], labels[rows]
        if name == STREAM:
            features, labels = torch.cat([context[0], features]), torch.cat([context[1], labels])
        overall, by_task = process.latents(features, labels, self.passes)
        context_overall, context_by_task = process.latents(*context, self.passes)
        latents = features.new_zeros(len(labels), self.passes, self.width)
        for task, members in process.members(labels).items():
            latents[members] = by_task[task].sample(self.passes)
        logits = process.decode(process.attend(features, *process.context(*context), self.dropout), latents)
        earlier, zero = self.remembered[: step.task.number - 1], features.new_zeros(())
        return {
            "ce": F.cross_entropy(logits.flatten(0, 1), labels[:, None].expand(-1, self.passes).flatten()),
            "global_kl": overall.divergence(context_overall),
            "task_kl": sum((q.divergence(context_by_task[task]) for task, q in by_task.items()), zero),
            "global_drift": sum((overall.divergence(Gaussian(*kept[0])) for kept in earlier), zero),
            "task_drift": sum(
                (by_task[task].divergence(Gaussian(*kept[1])) for task, kept in enumerate(earlier) if task in by_task),
                zero,
            ),
        }

    @torch.no_grad()
    def end_task(self, learner: Learner) -> None:
        if not any(self.drift_weights.values()):
            return
        task, settings, rng = learner.task, learner.settings, learner.random("npcl")
        indices = np.concatenate([task.train, learner.memory.items])
        features, labels = learner.features(indices), learner.labels[indices]
        order, stored = rng.permutation(len(task.train)), np.arange(len(task.train), len(indices))
        found = []
        for start in range(0, len(order), settings.batch_size):
            draw = rng.permutation(stored)[: settings.replay_size]
            rows = np.concatenate([order[start : start + settings.batch_size], draw])
            overall, by_task = self.process.latents(features[rows], labels[rows], self.passes)
            found.append(torch.stack([torch.stack(overall), torch.stack(by_task[task.number - 1]).mean(dim=1)]))
        self.remembered[task.number - 1] = torch.stack(found).mean(dim=0)

    @torch.no_grad()
    def prepare_readouts(self, learner: Learner) -> None:
        for state in (self.context, self.samples, self.counts):
            state.zero_()
        if len(items := learner.memory.items):
            features, labels = learner.features(items), learner.labels[items]
            self.context[:, : len(items)] = torch.stack(self.process.context(features, labels))
            by_task = self.process.latents(features, labels, self.passes)[1]
            for task, rows in self.process.members(labels).items():
                self.samples[task], self.counts[task] = by_task[task].sample(self.passes), len(rows)

    def readouts(self) -> dict[str, Readout]:
        return {"neural_process": self.scores}

    def scores(self, step: Step) -> Tensor:
        features = step.forward().features
        if not (size := int(self.counts.sum())):  # inside task 1, under a policy that stores at task ends
            return features.new_zeros(len(features), self.process.classes)
        targets = self.process.attend(features, self.context[0, :size], self.context[1, :size])
        logits = [self.process.decode(targets, latents[None]) for latents in self.samples[self.counts > 0]]
        return least_uncertain(torch.stack(logits, dim=1))
