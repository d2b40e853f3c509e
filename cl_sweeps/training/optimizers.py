"""The network's optimiser and its learning-rate schedule."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.optim import SGD, Adam, Optimizer

from cl_sweeps.settings import Settings


def make_optimizer(parameters: Iterable[Tensor], settings: Settings, lr: Tensor) -> Optimizer:
    """The rate is a tensor that each step fills from the plan, so that a CUDA graph follows the schedule."""
    options = settings.optimizer
    # The CPU's fused kernels copy each channels_last tensor in and out, so they get views in memory order instead.
    orders = {parameter: parameter.dim_order() for parameter in parameters}
    views = [parameter.detach().permute(order) for parameter, order in orders.items()]
    optimizer: Optimizer
    if options.name == "adam":
        optimizer = Adam(views, lr=lr, weight_decay=options.weight_decay, fused=True, capturable=lr.is_cuda)
    else:
        optimizer = fused_sgd(views, lr=lr, momentum=options.momentum, weight_decay=options.weight_decay)

    def hand_over_gradients(*_: object) -> None:
        for (parameter, order), view in zip(orders.items(), views, strict=True):
            view.grad = None if parameter.grad is None else parameter.grad.permute(order).contiguous()
            parameter.grad = None

    optimizer.register_step_pre_hook(hand_over_gradients)
    return optimizer


def fused_sgd(parameters: Iterable[Tensor], *, lr: float | Tensor, momentum: float, weight_decay: float = 0) -> SGD:
    optimizer = SGD(parameters, lr=lr, momentum=momentum, weight_decay=weight_decay, fused=True)
    if momentum:  # The fused kernel needs all buffers or none, but some parameters get their first gradient late.
        for parameter in optimizer.param_groups[0]["params"]:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def learning_rates(settings: Settings, epoch: int, steps: int) -> np.ndarray:
    """The rate at each step of an epoch. Milestones are shares of a task, so they scale with `epochs`."""
    progress = (epoch + np.arange(steps) / steps) / settings.epochs
    passed = np.searchsorted(sorted(settings.optimizer.milestones), progress, side="right")
    return settings.lr * settings.optimizer.decay**passed
