"""BatchNorm with the shortcut and the ReLU that follow it."""

import sysconfig
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn


@cache
def has_triton() -> bool:
    """Triton comes with torch on Linux. It builds its launchers with a C compiler and Python's headers."""
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        return False
    try:
        from triton.runtime import driver

        driver.active.get_current_target()  # starting the driver builds a C module, as each launcher does
    except Exception:  # no Triton, no compiler, or a build that fails: each has errors of its own
        return False
    return True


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
