"""An encoder's features in the place of a data set's images. To a network, each is an image of one pixel."""

import numpy as np
import torch
from torch import Tensor

from cl_sweeps.data.augment import Augmenter
from cl_sweeps.data.bank import ImageBank
from cl_sweeps.errors import TrainingError


class FeatureBank(ImageBank):
    def __init__(
        self, features: np.ndarray, labels: np.ndarray, levels: list[float] | None, device: torch.device
    ) -> None:
        """`features` is (N, width) in float32. They are neither augmented nor normalised."""
        rows = torch.from_numpy(features).to(device)[:, None, None]
        unchanged = Augmenter((1, 1, features.shape[1]), pad=0, flip=False, mean=[0.0], std=[1.0], device=device)
        super().__init__(rows, torch.from_numpy(labels).to(device), unchanged, levels)

    def inputs(self, taken: Tensor, views: Tensor | None) -> Tensor:
        return taken.permute(0, 3, 1, 2)

    def raw(self, indices: Tensor) -> Tensor:
        raise TrainingError("step.raw() has no pixels to give: with encoder=, a run has only features")
