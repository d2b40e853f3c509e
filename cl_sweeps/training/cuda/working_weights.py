"""The live network's weights as one step's passes use them on a GPU."""

from typing import Any

import torch
from torch import Tensor, nn


def converted(tensors: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
    copies = [torch.empty_like(tensor, dtype=dtype) for tensor in tensors]
    if copies:
        torch._foreach_copy_(copies, tensors)
    return copies


class CastAll(torch.autograd.Function):
    """Autocast's conversion of the weights and of their gradients, in one kernel each rather than one per layer."""

    @staticmethod
    def forward(ctx: Any, *weights: Tensor) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)
        return tuple(converted(list(weights), torch.bfloat16))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        widened = iter(converted([grad for grad in grads if grad is not None], torch.float32))
        return tuple(None if grad is None else next(widened) for grad in grads)


def working_weights(module: nn.Module, *, cast: bool) -> dict[str, Tensor]:
    """Stand-ins for a module's parameters, for `functional_call`.

    Those that are not cast become views. Gradients are summed on the stream that made a tensor, so this keeps all the
    sums on the current one, where they hold up no lane.
    """
    layers = [layer for layer in module.modules() if cast and isinstance(layer, nn.Conv2d | nn.Linear)]
    matrices = {layer.weight for layer in layers}
    weights: dict[str, Tensor] = dict(module.named_parameters())
    names = [name for name, weight in weights.items() if weight in matrices]
    copies = dict(zip(names, CastAll.apply(*(weights[name] for name in names)) if names else (), strict=True))
    return {name: copies[name] if name in copies else weight.view_as(weight) for name, weight in weights.items()}
