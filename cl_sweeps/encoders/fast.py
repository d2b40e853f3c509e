"""A frozen timm model made ready for many images: it skips work whose result is unused, and packs its weights once."""

from typing import Any

import torch
from torch import Tensor, nn


class ClassTokenBlock(nn.Module):
    """A ViT's last block, whose MLP runs on the class token alone."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        token = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens))[:, :1])
        return token + block.ls2(block.mlp(block.norm2(token)))


class PackedProduct:
    """Stands in for a linear layer's `forward`. Plain torch has oneDNN lay the weights out again at every call.

    The two operators are private ones, which torch.compile uses for frozen models.
    """

    def __init__(self, layer: nn.Linear) -> None:
        self.layer = layer
        self.weight: Tensor | None = None

    def __call__(self, inputs: Tensor) -> Tensor:
        if self.weight is None:
            rows = inputs.numel() // inputs.shape[-1]
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.layer.weight.detach(), rows)
        return torch.ops.mkldnn._linear_pointwise(inputs.bfloat16(), self.weight, self.layer.bias, "none", [], "")


def speed_up(model: Any, device: torch.device, *, mixed: bool) -> None:
    """With `mixed`, products are in bfloat16, and the model must be called under autocast."""
    from timm.models.vision_transformer import Block, VisionTransformer

    reads_class_token = type(model) is VisionTransformer and model.global_pool == "token" and model.attn_pool is None
    if reads_class_token and type(model.blocks[-1]) is Block:
        model.blocks[-1] = ClassTokenBlock(model.blocks[-1])
    packed = mixed and device.type == "cpu" and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    for layer in model.modules():
        if hasattr(layer, "fused_attn"):  # on a CPU in bfloat16, the fused kernel takes twice as long
            layer.fused_attn = not (mixed and device.type == "cpu")
        if mixed and type(layer) in (nn.Linear, nn.Conv2d):
            layer.bfloat16()
        if type(layer) is nn.Conv2d:
            layer.to(memory_format=torch.channels_last)
        if packed and type(layer) is nn.Linear:
            vars(layer)["forward"] = PackedProduct(layer)
