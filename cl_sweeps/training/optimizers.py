"""The network's optimiser and its learning-rate schedule."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer

from cl_sweeps.settings import Settings

# For each optimiser that is given views: a parameter, its axes in memory order, and its view.
_views: WeakKeyDictionary[Optimizer, list[tuple[Tensor, tuple[int, ...], Tensor]]] = WeakKeyDictionary()


def make_optimizer(parameters: Iterable[Tensor], settings: Settings, lr: Tensor) -> Optimizer:
    """The rate is a tensor that each step fills from the plan, so that a CUDA graph follows the schedule."""
    options = settings.optimizer
    # The CPU's fused kernels copy each channels_last tensor in and out, so they get views in memory order instead.
    orders = {parameter: parameter.dim_order() for parameter in parameters}
    views = [parameter.detach().permute(order) for parameter, order in orders.items()]
    optimizer: Optimizer
    if options.name == "sgd":
        optimizer = fused_sgd(views, lr=lr, momentum=options.momentum, weight_decay=options.weight_decay)
    else:
        kind = AdamW if options.name == "adamw" else Adam
        optimizer = kind(views, lr=lr, weight_decay=options.weight_decay, fused=True, capturable=lr.is_cuda)
    _views[optimizer] = list(zip(orders, orders.values(), views, strict=True))
    optimizer.register_step_pre_hook(hand_over_gradients)
    return optimizer


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    """The parameters that it updates, also if it has been given views of them."""
    if optimizer in _views:
        return [parameter for parameter, _, _ in _views[optimizer]]
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def hand_over_gradients(optimizer: Optimizer, *_: object) -> None:
    for parameter, order, view in _views[optimizer]:
        view.grad = None if parameter.grad is None else parameter.grad.permute(order).contiguous()
        parameter.grad = None


def show_gradients(optimizer: Optimizer) -> None:
    """Let a hook read the gradients, and change them in place, through the optimiser as well as through the module."""
    for parameter, order, view in _views.get(optimizer, ()):
        view.grad = None if parameter.grad is None else parameter.grad.permute(order)


def fused_sgd(parameters: Iterable[Tensor], *, lr: float | Tensor, momentum: float, weight_decay: float = 0) -> SGD:
    optimizer = SGD(parameters, lr=lr, momentum=momentum, weight_decay=weight_decay, fused=True)
    if momentum:  # The fused kernel needs all buffers or none, but some parameters get their first gradient late.
        for parameter in optimizer.param_groups[0]["params"]:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def learning_rates(settings: Settings, epoch: int, steps: int) -> np.ndarray:
    """The rate at each step of an epoch. Warm-up and milestones are shares of a task, so they scale with `epochs`."""
    options = settings.optimizer
    progress = (epoch + np.arange(steps) / steps) / settings.epochs
    passed = np.searchsorted(sorted(options.milestones), progress, side="right")
    rates = settings.lr * options.decay**passed
    if options.warmup:  # by where each step ends, so that the first is not wasted at a rate of 0
        rates = rates * np.minimum((progress + 1 / (steps * settings.epochs)) / options.warmup, 1)
    if options.schedule == "cosine":
        after_warmup = np.maximum(progress - options.warmup, 0) / (1 - options.warmup)
        rates = rates * (1 + np.cos(np.pi * after_warmup)) / 2
    return rates


def final_rate(settings: Settings) -> float:
    """The rate at a task's end, by the milestones alone."""
    return settings.lr * settings.optimizer.decay ** sum(share < 1 for share in settings.optimizer.milestones)
