"""CLS-ER's two semantic memories (Arani, Sarfraz and Zonooz, ICLR 2022), as in the authors' code.

    L = weight·MSE(f(D), z)
    after step k, with probability r:  θ_copy ← a_k·θ_copy + (1 − a_k)·θ,    a_k = min(1 − 1/(k + 1), decay)

There is a plastic copy and a stable one, each with its own r. A row of z is the stable copy's logits if it gives the
true label the higher probability, and otherwise the plastic copy's. Only parameters are averaged: the copies stay in
train mode, and gather their own BatchNorm statistics on D. The `stable` readout predicts with the stable copy.

Departures: while the memory is empty the stable copy gathers its statistics on the stream batch, or it would have
none in task 1 under a policy that fills at task ends. The working network sees D alone after the main pass, not
before, which changes only its own running statistics.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.settings import NonNegative, Probability, Share
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import STREAM, Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Readout, Strategy, Term


class SemanticMemories(Strategy):
    capturable = True
    steps: Tensor

    def __init__(
        self, weight: NonNegative, plastic_rate: Probability, stable_rate: Probability, decay: Share, draw: str
    ) -> None:
        super().__init__()
        self.weight = weight
        self.rates = {"plastic": plastic_rate, "stable": stable_rate}
        self.decay = decay
        self.draw = draw

    def build(self, learner: Learner) -> None:
        self.plastic = learner.network.frozen_copy(batch_statistics=True)
        self.stable = learner.network.frozen_copy(batch_statistics=True)
        self.register_buffer("steps", torch.tensor(0))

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
        share = (1 / (self.steps + 1)).clamp(min=1 - self.decay)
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
