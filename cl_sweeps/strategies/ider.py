"""IDER: idempotent experience replay (Liu et al., ICLR 2026, arXiv 2603.00624), as in the authors' code.

The network f takes a second input: a prediction, or the null input u. u is the uniform vector, as in the code;
`null_input=zero` is the paper's notation. With a stream batch x and two draws, D and D':

    Idempotence:             weight·I(x, y) + replay_weight·I(D, y_D)
                             I(X, Y) = CE(o, Y) + CE(f(X, σ(o)), Y),    o = f(X, s)
    IdempotentDistillation:  weight·(current_ratio·J(x) + J(D')),    from task 2
                             J(X) = MSE(o, f_old(X, σ(o))),    o = f(X, u)

s is u with probability `null_probability`, one coin per batch, and otherwise the one-hot label. σ(o) is never detached.
f_old is the network at the end of the previous task. Its parameters are frozen, but the gradient flows through it, and
it normalises by batch statistics.

As an add-on (`first_pass=false`) only I's second-pass terms are added, and the base method keeps its own loss.
`second_pass=false` ablates them, which leaves replay in a separate pass.

Departure: the authors compute f(x, u) again for J(x). Here the pass is shared, which gives the same gradient. With
`repeat_statistics` it moves BatchNorm's running statistics as far as their two passes do.
"""

from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.backbones.network import Network
from cl_sweeps.metrics import log_softmax
from cl_sweeps.settings import Probability
from cl_sweeps.training.evaluation import Evaluation, Readout
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Output, Step
from cl_sweeps.training.strategy import Strategy, Term

NullInput = Literal["uniform", "zero"]


def add_feedback(network: Network, null_input: NullInput) -> None:
    network.add_feedback(1 / network.classes if null_input == "uniform" else 0.0)


class Idempotence(Strategy):
    """The standard idempotent module, I."""

    capturable = True

    def __init__(
        self,
        weight: float,
        replay_weight: float,
        first_pass: bool,
        second_pass: bool,
        null_probability: Probability,
        null_input: NullInput,
    ) -> None:
        super().__init__()
        self.weights = {"stream": weight, "replay": replay_weight}
        self.first_pass = first_pass
        self.second_pass = second_pass
        self.null_probability = null_probability
        self.null_input = null_input

    def extend_network(self, learner: Learner) -> None:
        if any(self.weights.values()):
            add_feedback(learner.network, self.null_input)

    def plan(self, plan: Plan) -> None:
        plan.draw("replay")
        if self.first_pass:
            plan.main = ("stream",)
        if self.null_probability < 1:
            for name in self.weights:
                plan.add(f"{name}.null", plan.random(f"{name}.null").random(plan.steps) < self.null_probability)

    def terms(self, learner: Learner) -> dict[str, Term]:
        terms = {}
        for name, prefix in (("stream", ""), ("replay", "replay_")):
            term = partial(Term, weight=self.weights[name], concurrent=self.null_probability == 1)
            if self.first_pass:
                terms[f"{prefix}ce"] = term(partial(self.loss, name, second=False), replaces=True)
            if self.second_pass:
                terms[f"{prefix}second_pass"] = term(partial(self.loss, name, second=True))
        return terms

    def loss(self, name: str, step: Step, *, second: bool) -> Tensor:
        output = self.first_output(name, step)
        if second:
            output = step.forward(name, feedback=output.logits.softmax(dim=1))
        return F.cross_entropy(output.logits, output.labels)

    def first_output(self, name: str, step: Step) -> Output:
        if self.null_probability == 1:
            return step.forward(name)
        if (key := f"{name}.feedback") not in step.shared:
            network = step.network
            one_hot = step.batch(name).labels[:, None] == torch.arange(network.classes, device=step.device)
            step.shared[key] = torch.where(step[f"{name}.null"], network.null_input, one_hot.float())
        return step.forward(name, feedback=step.shared[key])


class IdempotentDistillation(Strategy):
    """The idempotent distillation module, J."""

    capturable = True

    def __init__(
        self,
        weight: float,
        current_ratio: float,
        teacher_mode: Literal["train", "eval"],
        repeat_statistics: bool,
        null_input: NullInput,
    ) -> None:
        super().__init__()
        self.weight = weight
        self.current_weight = weight * current_ratio
        self.teacher_mode = teacher_mode
        self.repeat_statistics = repeat_statistics
        self.null_input = null_input

    def extend_network(self, learner: Learner) -> None:
        if self.weight:
            add_feedback(learner.network, self.null_input)

    def build(self, learner: Learner) -> None:
        self.teacher = learner.teacher(batch_statistics=self.teacher_mode == "train")

    def plan(self, plan: Plan) -> None:
        if plan.task.number > 1:
            plan.draw("distill")
            if self.repeat_statistics and self.current_weight:
                plan.repeated.add("stream")

    def terms(self, learner: Learner) -> dict[str, Term]:
        if learner.task.number == 1:
            return {}
        return {
            "idempotent_distill": Term(partial(self.loss, "stream"), self.current_weight, concurrent=True),
            "replay_idempotent_distill": Term(partial(self.loss, "distill"), self.weight, concurrent=True),
        }

    def loss(self, name: str, step: Step) -> Tensor:
        logits = step.forward(name).logits
        return F.mse_loss(logits, step.forward(name, network=self.teacher, feedback=logits.softmax(dim=1)).logits)


class SecondPass(Strategy):
    """The second pass as a readout, f(x, σ(f(x, u))), and the idempotence gap between the two passes."""

    capturable = True
    works_untrained = ("second_pass",)

    def readouts(self) -> dict[str, Readout]:
        return {"second_pass": self.scores}

    def scores(self, step: Step) -> Tensor:
        return step.forward(feedback=step.forward().logits.softmax(dim=1)).logits

    def measure(self, learner: Learner, evaluation: Evaluation) -> dict[str, float]:
        """The mean total-variation distance between the two passes' predictions, in [0, 1]."""
        first, second = (np.exp(log_softmax(evaluation.logits[name])) for name in ("linear", "second_pass"))
        return {"idempotence_gap": float(np.abs(first - second).sum(axis=1).mean() / 2)}
