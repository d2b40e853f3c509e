"""LwF (Li and Hoiem, "Learning without Forgetting", ECCV 2016), as in Mammoth.

    L = CE(f(x)[seen], y) + α·mean over rows of −Σ_c q_c·log p_c
    q = softmax(f_old(x)[past] / τ),    p = softmax(f(x)[past] / τ),    with no factor τ²

From task 2, `warm_up` first fits the new classes' rows of the classifier to frozen eval-mode features, by plain SGD
for as many epochs as the task has. In a domain stream all classes are past ones by then, so all are distilled and
none is warmed up.

Departures: f_old runs in eval mode on the step's own augmented batch (inferred), where Mammoth caches its logits on
images that are neither augmented nor normalised. The warm-up computes its features once, without augmentation.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Positive
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs, verify_needs
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class LearningWithoutForgetting(Strategy):
    capturable = True

    def __init__(self, weight: float, temperature: Positive, seen_only: bool, warm_up: bool) -> None:
        super().__init__()
        self.weight = weight
        self.temperature = temperature
        self.seen_only = seen_only
        self.warm_up = warm_up

    def build(self, learner: Learner) -> None:
        if self.warm_up and learner.scenario.domains is None:
            verify_needs(Needs(disjoint_tasks=True), learner)
        if self.warm_up and getattr(learner.network.head, "bias", None) is None:
            raise SettingError(f"strategies.{self.name}.warm_up=true fits a linear head, which this method lacks.")
        self.teacher = learner.teacher()

    def begin_task(self, learner: Learner) -> None:
        if self.warm_up and learner.task.number > 1 and learner.scenario.domains is None:
            fit_new_classes(learner)

    def terms(self, learner: Learner) -> dict[str, Term]:
        terms = {"ce": Term(self.seen_cross_entropy, replaces=True)} if self.seen_only else {}
        return terms | ({"distill": Term(self.distill, self.weight)} if learner.task.number > 1 else {})

    def seen_cross_entropy(self, step: Step) -> Tensor:
        output = step.forward()
        return F.cross_entropy(output.logits[:, step.task.seen], output.labels)

    def distill(self, step: Step) -> Tensor:
        new, old = (step.forward(network=network).logits[:, step.task.past] for network in (None, self.teacher))
        return F.cross_entropy(new / self.temperature, (old / self.temperature).softmax(dim=1))


@torch.no_grad()
def fit_new_classes(learner: Learner) -> None:
    """Softmax regression on the current columns, whose gradient is (softmax − target)ᵀ·features."""
    task, settings, head = learner.task, learner.settings, learner.network.head
    weight, bias = (head.get_parameter(name)[task.current] for name in ("weight", "bias"))
    features = learner.features(task.train)
    targets = F.one_hot(learner.labels[task.train] - task.current.start, len(bias))
    for epoch in range(settings.epochs):
        order = learner.random("warm_up", epoch).permutation(len(features))
        batches = features[order].split(settings.batch_size), targets[order].split(settings.batch_size)
        for inputs, target in zip(*batches, strict=True):
            error = F.linear(inputs, weight, bias).softmax(dim=1) - target
            weight.addmm_(error.T, inputs, alpha=-settings.lr / len(inputs))
            bias.sub_(error.mean(dim=0), alpha=settings.lr)
