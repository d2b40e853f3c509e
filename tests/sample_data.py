"""Small data sets on disk, and the product's way of loading them."""

import numpy as np
from PIL import Image

from cl_sweeps.data import cache
from cl_sweeps.settings import Source, Stream


def load(path, name="custom", **more):
    fields = {"shape": None, "classes": None, "image_size": None} | more
    return cache.load(Source(name=name, path=path and str(path), **fields))


def stream(**changes):
    whole = {"tasks": 1, "class_order": None, "joint": False, "gcil": None, "keep": 1.0, "keep_per_class": None}
    return Stream(**whole | {"validation": 0, "test_share": 0.2, "split_seed": 0} | changes)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)


def write_classes(root, names=("cat", "dog"), count=3, side=16, seed=0):
    """Returns the images, class by class."""
    images = noise(len(names), count, side, side, 3, seed=seed)
    for name, group in zip(names, images, strict=True):
        for i, image in enumerate(group):
            save(root / name / f"{i}.png", image)
    return images.reshape(-1, side, side, 3)
