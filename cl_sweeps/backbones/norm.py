"""BatchNorm with the shortcut and the ReLU that follow it."""

import os
import shutil
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor, nn


@cache
def has_triton() -> bool:
    """Triton comes with torch on Linux, and builds its launchers with a C compiler."""
    return find_spec("triton") is not None and any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))


class NormAct(nn.BatchNorm2d):
    def __init__(self, channels: int, *, relu: bool = True) -> None:
        super().__init__(channels)
        self.relu = relu

    def forward(self, hidden: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if self.fusable(hidden):
            from cl_sweeps.backbones.norm_kernels import FusedNorm

            return FusedNorm.apply(hidden, shortcut, self.weight, self.bias, self, self.relu)
        hidden = super().forward(hidden)
        if shortcut is not None:
            hidden += shortcut
        return hidden.relu_() if self.relu else hidden

    def fusable(self, hidden: Tensor) -> bool:
        """The kernels take the variance from a sum of squares, which is exact enough for bfloat16 inputs only."""
        fits = self.num_features < hidden.numel() < 2**31
        usual = self.training and self.track_running_stats and self.momentum is not None
        return hidden.is_cuda and hidden.dtype == torch.bfloat16 and fits and usual and has_triton()
