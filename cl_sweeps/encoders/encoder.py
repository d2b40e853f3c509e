"""Pictures to features, as fast as the device allows.

Every pass has the same number of images, padded if need be. A library chooses its kernels by the batch's size, so an
image's features then depend neither on the images beside it nor on the number of threads.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from PIL import Image

from cl_sweeps.encoders.card import Card
from cl_sweeps.encoders.fast import speed_up
from cl_sweeps.encoders.preprocess import cropped
from cl_sweeps.encoders.weights import build
from cl_sweeps.errors import SettingError

BATCH = {"cpu": 4, "cuda": 128}  # on a CPU, each thread has its own, which stays in its core's cache

Item = TypeVar("Item")


class Encoder:
    def __init__(self, card: Card, weights: Path, precision: str, device: torch.device) -> None:
        self.card = card
        self.device = device
        self.mixed = precision == "bf16"
        self.batch = BATCH[device.type]
        self.model = build(card, weights).to(device)
        speed_up(self.model, device, mixed=self.mixed)
        self.mean, self.std = (torch.tensor(values, device=device).view(-1, 1, 1) for values in (card.mean, card.std))

    def encode(self, items: Sequence[Item], picture: Callable[[Item], Image.Image], threads: int) -> np.ndarray:
        """(N, width) features. `picture` opens an item; it is called from several threads."""
        batches = [items[start : start + self.batch] for start in range(0, len(items), self.batch)]

        def crops(batch: Sequence[Item]) -> list[np.ndarray]:
            return [cropped(self.card, picture(item)) for item in batch]

        threads_before = torch.get_num_threads()
        pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        try:
            if self.device.type == "cpu":
                parts = list(pool.map(lambda batch: self.one_pass(crops(batch)), batches))
            else:
                parts = list(map(self.one_pass, pool.map(crops, batches)))
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads_before)
        return np.concatenate(parts)

    def one_pass(self, crops: list[np.ndarray]) -> np.ndarray:
        padded = np.zeros((self.batch, *crops[0].shape), dtype=np.uint8)
        padded[: len(crops)] = crops
        with torch.inference_mode(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed):
            images = torch.from_numpy(padded).to(self.device).permute(0, 3, 1, 2) / 255
            features = self.model((images - self.mean) / self.std)[: len(crops)].float().cpu().numpy()
        if not np.isfinite(features).all():
            raise SettingError(f"encoder={self.card.name} gives features that are not finite. Check its weights.")
        return features
