"""ResNet-18 and -34 for small images: a 3×3 stride-1 stem, no max-pool, any width."""

from collections import OrderedDict
from typing import Annotated, Literal

from pydantic import Field
from torch import nn
from torchvision.models.resnet import BasicBlock

from cl_sweeps.backbones.network import MeanPool, Network

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3)}


def resnet(
    *,
    shape: tuple[int, int, int],
    classes: int,
    depth: Literal[18, 34],
    width: Annotated[int, Field(ge=1, le=512)],
    init: Literal["default", "torchvision"],
) -> Network:
    """The first half is the stem and stages 1-2. `init` is PyTorch's default (IDER) or torchvision's (ICF)."""
    layers: dict[str, nn.Module] = {
        "conv1": nn.Conv2d(shape[2], width, 3, padding=1, bias=False),
        "bn1": nn.BatchNorm2d(width),
        "relu": nn.ReLU(inplace=True),
    }
    for i, blocks in enumerate(BLOCKS[depth]):
        layers[f"layer{i + 1}"] = stage(width * 2 ** max(i - 1, 0), width * 2**i, blocks)
    layers["pool"] = MeanPool()
    body = nn.Sequential(OrderedDict(layers))
    if init == "torchvision":
        for layer in body.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return Network(body[:5], body[5:], channels=2 * width, features=8 * width, classes=classes)


def stage(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    if inputs == outputs:
        entry = BasicBlock(inputs, outputs)
    else:
        shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride=2, bias=False), nn.BatchNorm2d(outputs))
        entry = BasicBlock(inputs, outputs, stride=2, downsample=shortcut)
    return nn.Sequential(entry, *(BasicBlock(outputs, outputs) for _ in range(blocks - 1)))
