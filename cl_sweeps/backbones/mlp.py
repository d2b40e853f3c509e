"""The two-layer perceptron of Split MNIST."""

import math
from typing import Annotated

from pydantic import Field
from torch import nn

from cl_sweeps.backbones.network import Network


def mlp(*, shape: tuple[int, int, int], classes: int, width: Annotated[int, Field(ge=1, le=16_384)]) -> Network:
    """One hidden layer in each half. As in Mammoth, weights are Xavier-uniform and biases start at zero."""
    first = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), width), nn.ReLU())
    second = nn.Sequential(nn.Linear(width, width), nn.ReLU())
    network = Network(first, second, channels=width, features=width, classes=classes)
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return network
