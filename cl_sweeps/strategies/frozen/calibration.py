"""One factor that turns a classifier's scores into logits, fitted as tasks go by with no earlier image.

A closed-form classifier does not know which task a class came from. So the current task's images, each scored among
all classes as if it had been left out, stand for the images of every class. For each factor of a fixed grid, their
loss is added to that of earlier tasks, which fades as the classifier grows. The least total wins.

The loss is the Brier score with a little cross-entropy. Cross-entropy alone lets a few odd images lower the confidence
in all the others, and the Brier score alone hardly minds certainty where errors are few.
"""

import torch
from torch import Tensor, nn

REACH = 24  # the factors run from 2 to the power of minus this, to 2 to the power of this
CROSS_ENTROPY_WEIGHT = 0.1
FADING = 3  # earlier losses are multiplied by this power of the earlier images' share


class Calibration(nn.Module):
    factor: Tensor
    losses: Tensor  # one for each factor

    def __init__(self, per_doubling: int) -> None:
        """The grid has so many factors for each doubling."""
        super().__init__()
        self.exponents = [step / per_doubling for step in range(-REACH * per_doubling, REACH * per_doubling + 1)]
        self.register_buffer("factor", torch.ones(()))
        self.register_buffer("losses", torch.zeros(len(self.exponents), dtype=torch.float64))

    def update(self, scores: Tensor, labels: Tensor, images: int, total: int) -> None:
        """`scores` are left-out ones for a sample of the task's `images`. `total` counts those of all tasks so far."""
        self.losses.mul_((1 - images / total) ** FADING).add_(images * losses_by_factor(scores, labels, self.exponents))
        self.factor.fill_(2 ** least(self.losses.cpu(), self.exponents))

    def guess(self, scores: Tensor) -> None:
        """For as long as no image could be left out, give these scores a spread of one."""
        if not self.losses.any() and (spread := scores.std(dim=1).mean()) > 0:
            self.factor.copy_(1 / spread)


def losses_by_factor(scores: Tensor, labels: Tensor, exponents: list[float]) -> Tensor:
    """As in Platt's scaling, one image in n + 2 counts as wrong, or no error would mean certainty."""
    scores = (scores - scores.amax(dim=1, keepdim=True)).float()
    doubt = 1 / (len(scores) + 2)
    targets = torch.full_like(scores, doubt / (scores.shape[1] - 1)).scatter_(1, labels[:, None], 1 - doubt)
    target_scores = (targets * scores).sum(dim=1)
    losses = []
    for factor in (2 ** torch.tensor(exponents)).tolist():
        shares = (factor * scores).clamp_(min=-40).exp_()  # smaller numbers add nothing, and are slow
        totals = shares.sum(dim=1)
        brier = (shares / totals[:, None] - targets).square_().sum(dim=1)
        cross_entropy = totals.log() - factor * target_scores
        losses.append((brier + CROSS_ENTROPY_WEIGHT * cross_entropy).double().mean())
    return torch.stack(losses)


def least(losses: Tensor, exponents: list[float]) -> float:
    """The exponent at the bottom of the parabola through the least loss and its neighbours."""
    middle = int(losses[1:-1].argmin()) + 1
    before, at, after = losses[middle - 1 : middle + 2].tolist()
    curvature = before - 2 * at + after
    offset = min(max((before - after) / (2 * curvature), -1), 1) if curvature > 0 else 0
    return exponents[middle] + offset * (exponents[1] - exponents[0])
