"""The features of the images that a run uses: found in the cache, or else encoded into it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from cl_sweeps.data.originals import Originals
from cl_sweeps.encoders.card import Card, cached_weights, encoders_folder
from cl_sweeps.encoders.feature_store import FeatureStore

SAVED_TOGETHER = 128  # images, for each thread

Report = Callable[[int, int], None]  # gets the number of images that are encoded, and the number to encode


def feature_folder(card: Card, precision: str) -> Path:
    return encoders_folder() / "features" / f"{card.key}-{precision}"


class Features:
    def __init__(self, card: Card, precision: str, originals: Originals, indices: np.ndarray) -> None:
        """`indices` are the images that are needed."""
        self.card = card
        self.precision = precision
        self.originals = originals
        self.indices = indices
        self.keys = originals.keys(indices)
        self.store = FeatureStore(feature_folder(card, precision), card.width)
        self.look_up()

    def look_up(self) -> None:
        self.values, found = self.store.find(self.keys)
        absent = np.flatnonzero(~found)
        _, first_copies = np.unique(self.keys[absent], axis=0, return_index=True)
        self.missing = absent[np.sort(first_copies)]  # positions in `indices`

    def of_all_images(self) -> np.ndarray:
        """(N, width), with zeros for the images that are not needed or not encoded."""
        table = np.zeros((len(self.originals.dataset.labels), self.card.width), dtype=np.float32)
        table[self.indices] = self.values
        return table

    def encode_missing(
        self, device: str, threads: int, report: Report | None = None, waiting: Callable[[], None] | None = None
    ) -> None:
        """One process encodes at a time. `waiting` is called if another is at it."""
        if not len(self.missing):
            return
        self.store.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.store.folder / "lock")
        with suppress(Timeout), lock.acquire(blocking=False):
            waiting = None
        if waiting:
            waiting()
        with lock:
            self.look_up()
            if len(self.missing):
                self.encode(device, threads, report or (lambda done, total: None))
                self.look_up()

    def encode(self, device: str, threads: int, report: Report) -> None:
        import torch

        from cl_sweeps.encoders.encoder import Encoder

        report(0, len(self.missing))
        encoder = Encoder(self.card, cached_weights(self.card.weights), self.precision, torch.device(device))
        size = SAVED_TOGETHER * threads
        for start in range(0, len(self.missing), size):
            rows = self.missing[start : start + size]
            self.store.add(
                self.keys[rows], encoder.encode(self.indices[rows].tolist(), self.originals.picture, threads)
            )
            report(start + len(rows), len(self.missing))
