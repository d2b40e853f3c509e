"""ResNet-18 and -34 for small images: a 3×3 stride-1 stem, no max-pool, any width."""

from collections import OrderedDict
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor, nn

from cl_sweeps.backbones.network import MeanPool, Network
from cl_sweeps.backbones.norm import NormAct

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
        "bn1": NormAct(width),
    }
    for i, blocks in enumerate(BLOCKS[depth]):
        widths = [width * 2 ** max(i - 1, 0), *[width * 2**i] * blocks]
        layers[f"layer{i + 1}"] = nn.Sequential(*(Block(*pair) for pair in pairwise(widths)))
    layers["pool"] = MeanPool()
    body = nn.Sequential(OrderedDict(layers))
    if init == "torchvision":
        for layer in body.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return Network(body[:4], body[4:], channels=2 * width, features=8 * width, classes=classes)


class NarrowShortcut(nn.Conv2d):
    """A 1×1 convolution of stride 2. With fewer than 16 channels, oneDNN's own gives wrong gradients or crashes.

    See github.com/uxlfoundation/oneDNN/issues/6035.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        return super().forward(hidden[:, :, ::2, ::2])


class Block(nn.Module):
    """The basic residual block, with torchvision's parameter names. One that widens also halves the sides."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = NormAct(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = NormAct(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride == 2:
            shortcut = NarrowShortcut(inputs, outputs) if inputs < 16 else nn.Conv2d(inputs, outputs, 1, 2, bias=False)
            self.downsample = nn.Sequential(shortcut, NormAct(outputs, relu=False))

    def forward(self, hidden: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(hidden))), self.downsample(hidden))
