"""X-DER's preparation of future heads (Boschini et al., TPAMI 2022), as in classic Mammoth. Until the last task:

    L = weight·mean over future tasks of SupCon(that task's logits, y)

The rows are `views` strong views of each image in the stream batch and in a draw of `draw_size`. They make one pass,
which leaves BatchNorm's running statistics alone.

Departure: the views are those of `strong_augment`, which follows torchvision where the authors use Kornia.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.backbones.network import repeated_statistics
from cl_sweeps.settings import Count, NonNegative, Positive
from cl_sweeps.strategies.contrastive import supervised_contrastive
from cl_sweeps.strategies.requirements import require_disjoint_tasks
from cl_sweeps.strategies.strong_augment import plan_strong_views, strong_views
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import STREAM, Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term

SOURCES = ("contrast", STREAM)


class FutureHeads(Strategy):
    capturable = True

    def __init__(
        self, weight: NonNegative, temperature: Positive, views: Annotated[int, Field(ge=2, le=16)], draw_size: Count
    ) -> None:
        super().__init__()
        self.weight = weight
        self.temperature = temperature
        self.views = views
        self.draw_size = draw_size

    def build(self, learner: Learner) -> None:
        require_disjoint_tasks(learner)

    def plan(self, plan: Plan) -> None:
        if self.terms(plan.learner):
            plan.draw("contrast", self.draw_size, augment=False)
            images = sum(plan.columns[f"{name}.index"].shape[1] for name in SOURCES)
            plan_strong_views(plan, "contrast.strong", images * self.views)

    def terms(self, learner: Learner) -> dict[str, Term]:
        has_future = learner.task.seen.stop < learner.network.classes
        return {"future_contrast": Term(self.loss, self.weight, concurrent=True)} if has_future else {}

    def loss(self, step: Step) -> Tensor:
        images = torch.cat([step.raw(name) for name in SOURCES]).repeat(self.views, 1, 1, 1)
        labels = step.batch(*SOURCES).labels.repeat(self.views)
        step.define("contrast_views", strong_views(step, "contrast.strong", images), labels)
        with repeated_statistics(step.network, 0):
            logits = step.forward("contrast_views").logits
        heads = [logits[:, block] for block in step.learner.scenario.blocks[step.task.number :]]
        widest = max(head.shape[1] for head in heads)  # padding with zeros changes no similarity
        padded = torch.stack([F.pad(head, (0, widest - head.shape[1])) for head in heads])
        return supervised_contrastive(padded, labels, self.temperature)
