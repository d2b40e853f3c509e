"""What an encoder computes, in plain values, so that runs can be named without loading it."""

import hashlib
from pathlib import Path

from cl_sweeps.data.cache import cache_folder
from cl_sweeps.settings import Model

FORMAT = 1  # of the files in the cache and in a store. Raise it also if the same card would give other features
FOLDER = "encoders"  # of a store: the weights that its runs' models need


class Card(Model):
    name: str  # a timm name with its tag, or a file's name
    architecture: str
    weights: str  # a digest of the tensors
    width: int  # of the features
    channels: int
    resize: int  # the shorter side of an image is scaled to this
    squash: bool  # if true, the longer side too
    size: int  # the side of the square that is then cut from its centre
    interpolation: str
    mean: list[float]
    std: list[float]

    @property
    def key(self) -> str:
        """Equal for encoders that give the same features."""
        return hashlib.sha256(self.model_dump_json(exclude={"name"}).encode()).hexdigest()[:24]


def encoders_folder() -> Path:
    return cache_folder() / f"encoders-{FORMAT}"


def weights_file(folder: Path, digest: str) -> Path:
    return folder / f"{digest[:24]}.pt"


def cached_weights(digest: str) -> Path:
    return weights_file(encoders_folder() / "weights", digest)
