"""A small convolutional network, for the quick benchmark."""

from typing import Annotated

from pydantic import Field
from torch import nn

from cl_sweeps.backbones.network import MeanPool, Network
from cl_sweeps.backbones.norm import NormAct


def convnet(*, shape: tuple[int, int, int], classes: int, width: Annotated[int, Field(ge=1, le=512)]) -> Network:
    """Four 3×3 convolutions, two in each half. All but the second halve the image's sides."""
    first = nn.Sequential(*block(shape[2], width, stride=2), *block(width, width, stride=1))
    second = nn.Sequential(*block(width, 2 * width, stride=2), *block(2 * width, 4 * width, stride=2), MeanPool())
    return Network(first, second, channels=width, features=4 * width, classes=classes)


def block(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), NormAct(outputs)]
