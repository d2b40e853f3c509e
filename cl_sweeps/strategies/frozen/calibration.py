"""One factor that turns a classifier's scores into logits, fitted as tasks go by with no earlier image.

A closed-form classifier does not know which task a class came from. So the current task's images, each scored among
all classes as if it had been left out, stand for the images of every class. For each factor of a fixed grid, their
cross-entropy is added to that of earlier tasks, which fades as the classifier grows. The least total wins.
"""

import torch
from torch import Tensor, nn

EXPONENTS = torch.arange(-24, 24.5, 0.5)  # of the factors, to base 2
FADING = 3  # earlier losses are multiplied by this power of the earlier images' share


class Calibration(nn.Module):
    factor: Tensor
    losses: Tensor  # one for each factor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("factor", torch.ones(()))
        self.register_buffer("losses", torch.zeros(len(EXPONENTS), dtype=torch.float64))

    def update(self, scores: Tensor, labels: Tensor, images: int, total: int) -> None:
        """`scores` are left-out ones for a sample of the task's `images`. `total` counts those of all tasks so far."""
        self.losses.mul_((1 - images / total) ** FADING).add_(images * cross_entropies(scores, labels))
        self.factor.fill_(2 ** least(self.losses.cpu()))

    def guess(self, scores: Tensor) -> None:
        """For as long as no image could be left out, give these scores a spread of one."""
        if not self.losses.any() and (spread := scores.std(dim=1).mean()) > 0:
            self.factor.copy_(1 / spread)


def cross_entropies(scores: Tensor, labels: Tensor) -> Tensor:
    """At each factor. As in Platt's scaling, one image in n + 2 counts as wrong, or no error would mean certainty."""
    scores = (scores - scores.amax(dim=1, keepdim=True)).float()
    doubt = 1 / (len(scores) + 2)
    own = scores.gather(1, labels[:, None])[:, 0]
    others = (scores.sum(dim=1) - own) / (scores.shape[1] - 1)
    target = ((1 - doubt) * own + doubt * others).double().mean()
    losses = []
    for factor in (2**EXPONENTS).tolist():
        shares = (factor * scores).clamp_(min=-50).exp_()  # smaller numbers add nothing, and are slow
        losses.append(shares.sum(dim=1).double().log().mean() - factor * target)
    return torch.stack(losses)


def least(losses: Tensor) -> float:
    """The exponent at the bottom of the parabola through the least loss and its neighbours."""
    middle = int(losses[1:-1].argmin()) + 1
    before, at, after = losses[middle - 1 : middle + 2].tolist()
    curvature = before - 2 * at + after
    offset = min(max((before - after) / (2 * curvature), -1), 1) if curvature > 0 else 0
    return float(EXPONENTS[middle] + offset * (EXPONENTS[1] - EXPONENTS[0]))
