"""A small Vision Transformer (Dosovitskiy et al., ICLR 2021) that trains from scratch with plain SGD.

Blocks are pre-norm, tokens are averaged, and there is no dropout. Layers start with weights of variance 1 / inputs, and
positions with variance 1: from the usual smaller values, SGD learns much more slowly.
Attention is two matrix products: the fused kernels' backward is not deterministic on CUDA.
"""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from cl_sweeps.backbones.network import Network
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Count

GRID = 8  # patches along the longer side, unless their size is given


def vit(
    *,
    shape: tuple[int, int, int],
    classes: int,
    width: Annotated[int, Field(ge=2, le=2048)],
    depth: Annotated[int, Field(ge=2, le=48)],
    heads: Count,
    patch: Count | None,
) -> Network:
    """Half of the blocks are in each half. IDER's feedback is added to every token."""
    if width % heads:
        raise SettingError(f"backbone.width={width} must be a multiple of backbone.heads={heads}.")
    patch = patch or math.ceil(max(shape[:2]) / GRID)
    if patch > max(shape[:2]):
        raise SettingError(f"backbone.patch={patch} is larger than the {shape[0]}×{shape[1]} images. Lower it.")
    blocks = [Block(width, heads) for _ in range(depth)]
    first = nn.Sequential(Patches(shape, patch, width), *blocks[: depth // 2])
    second = nn.Sequential(*blocks[depth // 2 :], nn.LayerNorm(width), MeanToken())
    return Network(first, second, channels=width, features=width, classes=classes, channel_axis=2)


class Patches(nn.Module):
    """Images to (B, tokens, width). Sides are padded to a whole number of patches."""

    def __init__(self, shape: tuple[int, int, int], patch: int, width: int) -> None:
        super().__init__()
        rows, columns = (math.ceil(side / patch) for side in shape[:2])
        self.padding = (0, columns * patch - shape[1], 0, rows * patch - shape[0])
        self.embed = nn.Conv2d(shape[2], width, patch, stride=patch)
        nn.init.kaiming_normal_(self.embed.weight)
        self.positions = nn.Parameter(torch.randn(rows * columns, width))

    def forward(self, images: Tensor) -> Tensor:
        padded = F.pad(images, self.padding) if any(self.padding) else images
        return self.embed(padded).flatten(2).mT + self.positions


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
                nn.init.zeros_(layer.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        # Each is (B, heads, tokens, width / heads).
        queries, keys, values = self.project(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attention = (queries * queries.shape[-1] ** -0.5 @ keys.mT).softmax(dim=-1)
        tokens = tokens + self.merge((attention @ values).transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class MeanToken(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.mean(dim=1)
