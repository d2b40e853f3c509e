"""A small network on a frozen encoder's features."""

import math
from typing import Annotated

from pydantic import Field
from torch import nn

from cl_sweeps.backbones.network import Network


def head(*, shape: tuple[int, int, int], classes: int, width: Annotated[int, Field(ge=1, le=16_384)]) -> Network:
    """One hidden layer, cut in two before its activation.

    Each image's features are standardised on their own, so one learning rate suits encoders of any scale, and no
    statistic of an earlier task can go stale.
    """
    size = math.prod(shape)
    standardise = nn.LayerNorm(size, eps=1e-20, elementwise_affine=False)
    first = nn.Sequential(nn.Flatten(), standardise, nn.Linear(size, width))
    return Network(first, nn.ReLU(), channels=width, features=width, classes=classes)
