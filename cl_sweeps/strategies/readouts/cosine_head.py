"""A cosine classifier (Hou et al., CVPR 2019): no bias, and no class can win by the length of its weights.

f(x)_c = scale·cos(h(x), w_c)
"""

from torch import Tensor, nn
from torch.nn import functional as F

from cl_sweeps.settings import Positive
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.strategy import Strategy


class CosineHead(nn.Linear):
    def __init__(self, features: int, classes: int, scale: float) -> None:
        super().__init__(features, classes, bias=False)
        self.scale = scale

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * F.linear(F.normalize(features), F.normalize(self.weight))


class UseCosineHead(Strategy):
    capturable = True

    def __init__(self, scale: Positive | None) -> None:
        """With no scale, the linear head stays."""
        super().__init__()
        self.scale = scale

    def extend_network(self, learner: Learner) -> None:
        if self.scale is not None:
            learner.network.head = CosineHead(learner.network.features, learner.network.classes, self.scale)
