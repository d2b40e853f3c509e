"""One random stream per purpose, so that no generator state is saved and no draw shifts another."""

import hashlib

import numpy as np


def derive(seed: int, *purpose: str | int) -> int:
    """A 62-bit seed that depends only on the run's seed and the purpose."""
    digest = hashlib.sha256("/".join(map(str, (seed, *purpose))).encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 2


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    return np.random.default_rng(derive(seed, *purpose))
