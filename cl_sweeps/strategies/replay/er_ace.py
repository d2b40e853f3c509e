"""ER-ACE's asymmetric cross-entropy (Caccia et al., ICLR 2022), as in classic Mammoth. From task 2:

    L = CE(f(x) restricted to A, y)

A holds the labels in this batch and, until the last class has been met, every column from the largest label met so
far onwards. So new images do not push down the logits of earlier classes. The head is the ordinary linear one.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class AsymmetricLoss(Strategy):
    capturable = True
    needs = Needs(new_classes="its mask shields earlier classes from the images of new ones")
    largest_label: Tensor

    def build(self, learner: Learner) -> None:
        self.register_buffer("largest_label", torch.tensor(0))

    def terms(self, learner: Learner) -> dict[str, Term]:
        return {"ce": Term(self.loss, replaces=True, concurrent=True)} if learner.task.number > 1 else {}

    def largest_so_far(self, step: Step) -> Tensor:
        return torch.maximum(self.largest_label, step.batch().labels.max())

    def loss(self, step: Step) -> Tensor:
        output, largest = step.forward(), self.largest_so_far(step)
        columns = torch.arange(step.network.classes, device=largest.device)
        kept = (output.labels[:, None] == columns).any(dim=0) | ((columns >= largest) & (largest < len(columns) - 1))
        return F.cross_entropy(output.logits.masked_fill(~kept, -torch.inf), output.labels)

    def after_step(self, step: Step) -> None:
        self.largest_label.copy_(self.largest_so_far(step))
