"""CLS-ER's two semantic memories (Arani, Sarfraz and Zonooz, ICLR 2022), as in the authors' code.

    L = weight·MSE(f(D), z)
    after step k, with probability r:  θ_copy ← a_k·θ_copy + (1 − a_k)·θ,    a_k = min(1 − 1/(k + 1), decay)

There is a plastic copy and a stable one, each with its own r. A row of z is the stable copy's logits if it gives the
true label the higher probability, and otherwise the plastic copy's. Only parameters are averaged: the copies stay in
train mode, and gather their own BatchNorm statistics on D. The `stable` readout predicts with the stable copy.

Departures:
- The stable copy averages over about 1 / (r·(1 − decay)) steps. If that is more than `longest_average` tasks, decay is
  lowered to fit, or a short run would predict with a nearly untrained copy. No published protocol is that short.
- While the memory is empty, the stable copy gathers its statistics on the stream batch. Otherwise it would have none
  in task 1 under a policy that fills at task ends.
- The working network sees D alone after the main pass, not before, which changes only its own running statistics.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.settings import NonNegative, Positive, Probability, Share
from cl_sweeps.training.evaluation import Readout
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.row import STREAM
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class SemanticMemories(Strategy):
    capturable = True
    works_untrained = ("stable",)
    training_only = ("plastic",)
    steps: Tensor

    def __init__(
        self,
        weight: NonNegative,
        plastic_rate: Probability,
        stable_rate: Annotated[float, Field(gt=0, le=1)],
        decay: Share,
        longest_average: Positive,
        draw: str,
    ) -> None:
        super().__init__()
        self.weight = weight
        self.rates = {"plastic": plastic_rate, "stable": stable_rate}
        self.decay = decay
        self.longest_average = longest_average
        self.draw = draw

    def build(self, learner: Learner) -> None:
        self.plastic = learner.network.frozen_copy(batch_statistics=True)
        self.stable = learner.network.frozen_copy(batch_statistics=True)
        self.register_buffer("steps", torch.tensor(0))
        settings, tasks = learner.settings, learner.scenario.tasks
        task_steps = settings.epochs * sum(len(task.train) for task in tasks) / len(tasks) / settings.batch_size
        updates = self.rates["stable"] * self.longest_average * task_steps * settings.updates_per_batch
        self.least_share = max(1 - self.decay, 1 / max(updates, 1))

    def plan(self, plan: Plan) -> None:
        plan.draw(self.draw)
        for name, rate in self.rates.items():
            plan.add(f"{name}.update", plan.random(f"{name}.update").random(plan.steps) < rate)

    def terms(self, learner: Learner) -> dict[str, Term]:
        return {"consistency": Term(self.loss, self.weight, concurrent=True)}

    def loss(self, step: Step) -> Tensor:
        output = step.forward(self.draw)
        stable, plastic = (step.forward(self.draw, network=copy).logits for copy in (self.stable, self.plastic))
        labels = output.labels[:, None]
        stable_is_surer = stable.softmax(dim=1).gather(1, labels) > plastic.softmax(dim=1).gather(1, labels)
        return F.mse_loss(output.logits, torch.where(stable_is_surer, stable, plastic))

    def after_step(self, step: Step) -> None:
        step.forward(self.draw if step.has(self.draw) else STREAM, network=self.stable)  # unless the loss has done so
        self.steps.add_(1)
        share = (1 / (self.steps + 1)).clamp(min=self.least_share)
        for name in self.rates:
            taken = share * step[f"{name}.update"]
            for average, parameter in zip(
                self.get_submodule(name).parameters(), step.network.parameters(), strict=True
            ):
                average.lerp_(parameter, taken)

    def readouts(self) -> dict[str, Readout]:
        return {"stable": self.scores}

    def scores(self, step: Step) -> Tensor:
        with self.stable.in_mode(training=False):
            return step.forward(network=self.stable).logits
