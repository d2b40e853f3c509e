"""A network's parameters or gradients as one vector, so that per-parameter work takes a few kernels."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cl_sweeps.training.step import Step


def trained(network: nn.Module) -> list[Tensor]:
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def in_order(tensor: Tensor) -> Tensor:
    """Convolution weights are stored channels_last. In that order they flatten without a copy."""
    return tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([in_order(tensor).reshape(-1) for tensor in tensors])


def read_gradient(network: nn.Module) -> Tensor:
    """The gradient that the backward pass left, with zeros for the parameters that it did not reach."""
    return flatten(torch.zeros_like(tensor) if tensor.grad is None else tensor.grad for tensor in trained(network))


def write_gradient(network: nn.Module, vector: Tensor) -> None:
    """The inverse of `read_gradient`."""
    parameters = trained(network)
    parts = zip(parameters, vector.split([parameter.numel() for parameter in parameters]), strict=True)
    targets = [(in_order(parameter.grad), part) for parameter, part in parts if parameter.grad is not None]
    torch._foreach_copy_([target for target, _ in targets], [part.view_as(target) for target, part in targets])


def batch_gradient(step: Step, name: str) -> Tensor:
    """The gradient of a batch's cross-entropy, from a pass of its own. No parameter's `grad` changes."""
    output = step.forward(name)
    loss = F.cross_entropy(output.logits, output.labels)
    return flatten(torch.autograd.grad(loss, trained(step.network), materialize_grads=True))
