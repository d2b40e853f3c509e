"""The features of every image that one encoder has seen, found by the image's content.

They lie in small files that are written once, so a killed command keeps what it had encoded.
"""

import hashlib
import zipfile
from pathlib import Path

import numpy as np

from cl_sweeps.files import atomic

DAMAGE = (zipfile.BadZipFile, EOFError, KeyError, ValueError, NotImplementedError)


class FeatureStore:
    def __init__(self, folder: Path, width: int) -> None:
        self.folder = folder
        self.width = width

    def add(self, keys: np.ndarray, features: np.ndarray) -> None:
        """`keys` has a row of bytes for each image. One writer at a time: hold a lock."""
        with atomic(self.folder / f"{hashlib.sha256(keys.tobytes()).hexdigest()[:24]}.npz") as file:
            np.savez(file, keys=keys, features=features)

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N, width) features, and for each image whether it was found. A damaged file is removed."""
        wanted: dict[bytes, list[int]] = {}
        for row, key in enumerate(keys):
            wanted.setdefault(key.tobytes(), []).append(row)
        features = np.zeros((len(keys), self.width), dtype=np.float32)
        found = np.zeros(len(keys), dtype=bool)
        for path in sorted(self.folder.glob("*.npz")):
            try:
                with np.load(path) as part:  # reading an array checks its CRC
                    pairs = [(i, row) for i, key in enumerate(part["keys"]) for row in wanted.get(key.tobytes(), ())]
                    if pairs:
                        places, rows = np.array(pairs).T
                        features[rows] = part["features"][places]
                        found[rows] = True
            except DAMAGE:
                path.unlink(missing_ok=True)
        return features, found
