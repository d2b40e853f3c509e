"""The classifier that every backbone is built into."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cl_sweeps.data.units import Raw, unmarked, within_unit_range
from cl_sweeps.errors import TrainingError

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


class Network(nn.Module):
    """`first` and then `second` map normalised images to features, and `head` maps those to logits.

    Only IDER cares where `first` ends. Shipped backbones are written as two halves; `WholeNetwork` takes any module.
    """

    capturable = True  # whether a CUDA graph can replay its passes
    channels_last = True  # whether its convolutions' weights may be stored so
    input_pixels = 0  # of each image, if it resizes them

    def __init__(
        self, first: nn.Module, second: nn.Module, *, channels: int, features: int, classes: int, channel_axis: int = 1
    ) -> None:
        super().__init__()
        self.first = first
        self.second = second
        self.head: nn.Module = nn.Linear(features, classes)
        self.channels = channels  # of the hidden tensor, along `channel_axis`
        self.channel_axis = channel_axis
        self.features = features
        self.classes = classes
        self.feedback: nn.Linear | None = None
        self.null_input = 0.0
        self.pinned_mode: bool | None = None
        self.mode_is_chosen = False  # True inside `in_mode`

    def add_feedback(self, null_input: float) -> None:
        """Give the network IDER's second input. `null_input` fills it when there is nothing to feed back."""
        if self.feedback is None:
            self.feedback = nn.Linear(self.classes, self.channels)
            self.null_input = null_input

    def second_input(self, feedback: Tensor | None, hidden: Tensor) -> Tensor:
        return torch.full((1, self.classes), self.null_input, device=hidden.device) if feedback is None else feedback

    def shift(self, hidden: Tensor, fed_back: Tensor) -> Tensor:
        """Add the feedback layer's output, one value per channel, at every position."""
        shape = [fed_back.shape[0]] + [1] * (hidden.ndim - 1)
        shape[self.channel_axis] = self.channels
        return hidden + F.leaky_relu(fed_back).view(shape).to(hidden.dtype)

    def forward(self, images: Tensor, feedback: Tensor | None = None) -> Tensor:
        if isinstance(images, Raw) and within_unit_range(images):
            raise TrainingError("a network was given images from step.raw(). Pass them through step.normalise() first")
        hidden = self.first(unmarked(images))
        if self.feedback is not None:
            hidden = self.shift(hidden, self.feedback(self.second_input(feedback, hidden)))
        return self.head(self.second(hidden))

    def frozen_copy(self, *, batch_statistics: bool) -> Self:
        """A copy without gradients, which stays in train mode or in eval mode whatever its owner is set to."""
        twin = copy.deepcopy(self).requires_grad_(False)
        twin.pinned_mode = batch_statistics
        return twin.train()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode if self.pinned_mode is None else self.pinned_mode)

    @contextmanager
    def in_mode(self, *, training: bool) -> Iterator[None]:
        """Set the mode for a while, even if it is pinned."""
        was_chosen, self.mode_is_chosen = self.mode_is_chosen, True
        try:
            with modes_kept(self):
                super().train(training)
                yield
        finally:
            self.mode_is_chosen = was_chosen


class MeanPool(nn.Module):
    """Global average pooling. Adaptive pooling's CUDA backward is not deterministic; that of a mean is."""

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden.permute(0, 2, 3, 1).mean(dim=(1, 2))


@contextmanager
def modes_kept(module: nn.Module) -> Iterator[None]:
    """Afterwards each layer has the mode that it had: some may have been frozen in eval mode."""
    modes = [(layer, layer.training) for layer in module.modules()]
    try:
        yield
    finally:
        for layer, training in modes:
            layer.training = training


def store_channels_last(module: nn.Module) -> None:
    """Lay out the weights of all convolutions inside for the fastest kernels."""
    if isinstance(module, Network) and not module.channels_last:
        return
    if isinstance(module, nn.Conv2d):
        module.weight.data = module.weight.data.clone(memory_format=torch.channels_last)
    for child in module.children():
        store_channels_last(child)


@contextmanager
def repeated_statistics(module: nn.Module, times: int) -> Iterator[None]:
    """Let one pass move BatchNorm's running statistics as far as `times` identical passes would; 0 freezes them."""
    layers = [layer for layer in module.modules() if isinstance(layer, BATCH_NORMS)] if times != 1 else []
    momenta = [(layer, layer.momentum) for layer in layers if layer.momentum is not None]
    for layer, momentum in momenta:
        layer.momentum = 1 - (1 - momentum) ** times
    try:
        yield
    finally:
        for layer, momentum in momenta:
            layer.momentum = momentum
