"""The model of a run with an encoder: preprocessing, the frozen encoder and the run's readout, as one module."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import numpy as np
import torch
from boltons.iterutils import chunked_iter
from torch import Tensor, nn
from torch.nn import functional as F

from cl_sweeps.data.augment import Normaliser
from cl_sweeps.encoders.card import Card
from cl_sweeps.encoders.encoder import BATCH
from cl_sweeps.encoders.fast import speed_up
from cl_sweeps.encoders.preprocess import cropped
from cl_sweeps.encoders.weights import build
from cl_sweeps.errors import SettingError
from cl_sweeps.predict.crop import Crop
from cl_sweeps.predict.module import Classifier, Model
from cl_sweeps.predict.pictures import Picture, Pictures, each_image, full_size

OPEN_AT_ONCE = 8  # images at their full resolution


class EncodedClassifier(nn.Module):
    """Normalised images of the encoder's size to scores."""

    def __init__(self, card: Card, weights: Path, classifier: Classifier, *, mixed: bool) -> None:
        """`mixed` runs the encoder in bfloat16."""
        super().__init__()
        device = classifier.normaliser.scale.device
        self.normaliser = Normaliser(card.mean, card.std, device)
        self.encoder = build(card, weights).to(device)
        speed_up(self.encoder, device, mixed=mixed)
        self.classifier = classifier
        self.mixed = mixed

    def train(self, mode: bool = True) -> Self:
        """The encoder is frozen, so its BatchNorm layers keep their statistics whatever the mode."""
        super().train(mode)
        self.encoder.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        features = self.in_bfloat16(images) if self.mixed else self.encoder(images)
        return self.classifier(features[:, :, None, None])

    @torch.no_grad()
    def in_bfloat16(self, images: Tensor) -> Tensor:
        """Every pass has the size that the run's had, since in bfloat16 the choice of kernels shows in the result."""
        size = BATCH[images.device.type]
        padded = F.pad(images, (0, 0, 0, 0, 0, 0, 0, -len(images) % size)).contiguous(memory_format=torch.channels_last)
        with torch.autocast(images.device.type, torch.bfloat16):
            return torch.cat([self.encoder(batch).float() for batch in padded.split(size)])[: len(images)]


class EncodedModel(Model):
    """It takes images of any size. `shape` is that of the crop which the encoder reads."""

    def __init__(
        self, card: Card, network: EncodedClassifier, classes: list[str], levels: list[float] | None, seed: int
    ) -> None:
        super().__init__(network, classes, (card.size, card.size, card.channels), levels, seed)
        self.card = card
        self.crop = Crop(card)

    def resized(self, images: Tensor) -> Tensor:
        return self.crop(images.float())

    def normalised(self, images: Tensor) -> Tensor:
        """By the same operations as in the run, to the last bit."""
        mean, std = (torch.tensor(values, device=images.device).view(-1, 1, 1) for values in (self.mean, self.std))
        return (images / 255 - mean) / std

    def verify_shape(self, images: Tensor) -> None:
        if not isinstance(images, Tensor) or images.ndim != 4 or images.shape[1] not in (1, 3) or not images.numel():
            raise SettingError(
                "images must be a tensor of shape (N, 1 or 3, height, width). model.logits takes files and arrays."
            )

    def batches(self, images: Pictures) -> Iterator[np.ndarray]:
        return map(np.stack, chunked_iter(self.crops(images), BATCH[self.device.type]))

    def crops(self, images: Pictures) -> Iterator[np.ndarray]:
        def crop(image: Picture) -> np.ndarray:
            return cropped(self.card, full_size(image, self.levels))

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for some in chunked_iter(each_image(images), OPEN_AT_ONCE):
                yield from list(pool.map(crop, some))
