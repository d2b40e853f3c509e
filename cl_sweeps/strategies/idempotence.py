"""IDER's standard idempotent module (Liu et al., ICLR 2026, arXiv 2603.00624), as in the authors' code.

    I(X, Y) = CE(o, Y) + CE(f(X, σ(o)), Y),    o = f(X, s)
    L = weight·I(x, y) + replay_weight·I(D, y_D)

σ(o) is not detached. s is the null input with probability `null_probability`, one coin per batch, and otherwise the
one-hot label. The null input is the uniform vector, as in the code; `null_input=zero` is the paper's notation.

As an add-on (`first_pass=false`) only the second-pass terms are added, and the base method keeps its own loss.
`second_pass=false` ablates the module, which leaves replay in a separate pass.
"""

from functools import partial
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.settings import Probability
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Output, Step
from cl_sweeps.training.strategy import Strategy, Term


class Idempotence(Strategy):
    capturable = True

    def __init__(
        self,
        weight: float,
        replay_weight: float,
        first_pass: bool,
        second_pass: bool,
        null_probability: Probability,
        null_input: Literal["uniform", "zero"],
    ) -> None:
        super().__init__()
        self.weights = {"stream": weight, "replay": replay_weight}
        self.first_pass = first_pass
        self.second_pass = second_pass
        self.null_probability = null_probability
        self.null_input = null_input

    def extend_network(self, learner: Learner) -> None:
        if any(self.weights.values()):
            learner.network.add_feedback(1 / learner.network.classes if self.null_input == "uniform" else 0.0)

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
            one_hot = step.batch(name).labels[:, None] == torch.arange(network.classes, device=step.learner.device)
            step.shared[key] = torch.where(step[f"{name}.null"], network.null_input, one_hot.float())
        return step.forward(name, feedback=step.shared[key])
