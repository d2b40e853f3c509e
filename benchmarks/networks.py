"""The product's architectures from stock torch and torchvision layers, so that its tuning cannot reach a baseline."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock

RESNET_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3)}


class Classifier(nn.Module):
    """With `feedback`, IDER's second input is added between the two halves."""

    def __init__(self, backbone: dict[str, Any], shape: tuple[int, ...], classes: int, *, feedback: bool) -> None:
        super().__init__()
        width, channels, is_mlp = backbone["width"], shape[2], backbone["_target_"] == "mlp"
        second: list[nn.Module]
        if is_mlp:
            first = [nn.Flatten(), nn.Linear(math.prod(shape), width), nn.ReLU()]
            second = [nn.Linear(width, width), nn.ReLU()]
            middle = features = width
        elif "depth" in backbone:
            counts = RESNET_BLOCKS[backbone["depth"]]
            stages = [stage(width << max(i - 1, 0), width << i, count) for i, count in enumerate(counts)]
            first, second = [*unit(channels, width, 1), *stages[:2]], [*stages[2:]]
            middle, features = 2 * width, 8 * width
        else:
            first = [*unit(channels, width, 2), *unit(width, width, 1)]
            second = [*unit(width, 2 * width, 2), *unit(2 * width, 4 * width, 2)]
            middle, features = width, 4 * width
        self.first = nn.Sequential(*first)
        self.second = (
            nn.Sequential(*second) if is_mlp else nn.Sequential(*second, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        )
        self.head = nn.Linear(features, classes)
        self.feedback = nn.Sequential(nn.Linear(classes, middle), nn.LeakyReLU()) if feedback else None
        if backbone.get("init") == "torchvision":
            for weight in (parameter for parameter in self.parameters() if parameter.ndim == 4):
                nn.init.kaiming_normal_(weight, mode="fan_out", nonlinearity="relu")
        if is_mlp:
            for layer in (layer for layer in self.modules() if isinstance(layer, nn.Linear)):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def finish(self, hidden: Tensor, second_input: Tensor | None = None) -> Tensor:
        if self.feedback is not None:
            if second_input is None:
                classes = self.head.out_features
                second_input = torch.full((len(hidden), classes), 1 / classes, device=hidden.device)
            hidden = hidden + self.feedback(second_input)[..., None, None]
        return self.head(self.second(hidden))

    def forward(self, images: Tensor, second_input: Tensor | None = None) -> Tensor:
        return self.finish(self.first(images), second_input)


def unit(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def stage(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs))
    entry = BasicBlock(inputs, outputs) if inputs == outputs else BasicBlock(inputs, outputs, 2, shortcut)
    return nn.Sequential(entry, *(BasicBlock(outputs, outputs) for _ in range(blocks - 1)))
