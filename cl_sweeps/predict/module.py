"""A trained network with its run's readout, as one torch module from images to scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cl_sweeps.backbones.network import Network, modes_kept
from cl_sweeps.data.augment import Normaliser
from cl_sweeps.data.bank import OneBatch
from cl_sweeps.data.scenarios.scenario import Task
from cl_sweeps.data.units import within_unit_range
from cl_sweeps.errors import SettingError
from cl_sweeps.predict.pictures import Pictures, to_pixels
from cl_sweeps.training.device import own_generators, seed_generators
from cl_sweeps.training.evaluation import linear_readout
from cl_sweeps.training.learner import evaluation_batch_size
from cl_sweeps.training.row import STREAM
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy


class Classifier(nn.Module):
    """Normalised images to scores. It has the network's layers under their own names, and the readout's state."""

    trained: Network

    def __init__(
        self,
        network: Network,
        normaliser: Normaliser,
        task: Task,
        readout: str,
        strategy: Strategy | None,
        *,
        mixed: bool,
    ) -> None:
        """`strategy` is the one that has the readout; None for the network's own head."""
        super().__init__()
        for name, layer in network.named_children():
            self.add_module(name, layer)
        vars(self)["trained"] = network  # its layers are registered already
        self.normaliser = normaliser
        self.strategy = strategy
        self.task = task
        self.readout = readout
        self.mixed = mixed  # whether the backbone runs in bfloat16, as the run's did

    def forward(self, images: Tensor) -> Tensor:
        rows = {f"{STREAM}.index": torch.arange(images.shape[0], device=images.device)}
        step = Step(self.trained, OneBatch(images, self.normaliser), self.task, rows, mixed=self.mixed)
        readout = linear_readout if self.strategy is None else self.strategy.readouts()[self.readout]
        return readout(step).float()


class Model(nn.Module):
    """What `cl_sweeps.load` returns. `classes` names its outputs, and `shape` is (height, width, channels)."""

    def __init__(
        self, network: Any, classes: list[str], shape: tuple[int, ...], levels: list[float] | None, seed: int
    ) -> None:
        """`network` scores the images that its `normaliser` gives. `seed` is for a readout that draws numbers."""
        super().__init__()
        self.network = network
        self.classes = classes
        self.shape = shape
        self.levels = levels
        self.seed = seed
        self.mean, self.std = network.normaliser.mean, network.normaliser.std

    @property
    def device(self) -> torch.device:
        return self.network.normaliser.scale.device

    def forward(self, images: Tensor) -> Tensor:
        """Scores for images of shape (N, channels, height, width): floats from 0 to 1, or uint8."""
        if not (torch.compiler.is_compiling() or torch.jit.is_tracing()):
            self.verify_shape(images)
            if images.dtype != torch.uint8 and not (images.is_floating_point() and within_unit_range(images)):
                raise SettingError(
                    "images must be uint8, or floats from 0 to 1. model.network takes normalised images."
                )
        values = images.float() * 255 if images.is_floating_point() else images
        return self.network(self.normalised(self.resized(values)))

    def verify_shape(self, images: Tensor) -> None:
        height, width, channels = self.shape
        if not isinstance(images, Tensor) or images.shape[1:] != (channels, height, width):
            raise SettingError(
                f"images must be a tensor of shape (N, {channels}, {height}, {width}). "
                "model.logits takes files and arrays of any size."
            )

    def resized(self, images: Tensor) -> Tensor:
        """At the size that the network reads. Values run from 0 to 255, here and in `normalised`."""
        return images

    def normalised(self, images: Tensor) -> Tensor:
        return self.network.normaliser.from_bytes(images)

    def batches(self, images: Pictures) -> Iterator[np.ndarray]:
        """Bytes of shape (N, *self.shape)."""
        pixels = to_pixels(images, self.shape, self.levels)
        size = evaluation_batch_size(self.network.trained, self.shape, self.device)
        return (pixels[start : start + size] for start in range(0, len(pixels), size))

    @torch.no_grad()
    def logits(self, images: Pictures) -> np.ndarray:
        """Scores for image files, Pillow images or an array (N, height, width[, channels]), read as the run's were."""
        device, scores = self.device, []
        gpus = [device] if device.type == "cuda" else []
        with modes_kept(self), own_generators(), torch.random.fork_rng(devices=gpus):
            self.eval()
            seed_generators(self.seed, device)
            for pixels in self.batches(images):
                batch = torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2)
                scores.append(self.network(self.normalised(batch)).cpu())
        if not scores:
            raise SettingError("images is empty.")
        return torch.cat(scores).numpy()

    def probabilities(self, images: Pictures) -> np.ndarray:
        """The softmax of the scores, which is what the run's ECE was measured on."""
        return torch.from_numpy(self.logits(images)).softmax(dim=1).numpy()

    def predict(self, images: Pictures) -> list[str]:
        """The name of each image's class. It takes what `logits` takes."""
        return [self.classes[output] for output in self.logits(images).argmax(axis=1)]
