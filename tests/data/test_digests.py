"""Stored runs are named by their data's digest, so these values must hold in every release."""

import numpy as np
import pytest
from sample_data import load, noise, save, write_classes

from cl_sweeps.data.levels import prepare

X = noise(6, 20, 20, 3)


def quick(root):
    return load(None, "quick")


def folders(root):
    for seed, split in enumerate(("train", "test", "val")):
        write_classes(root / split, names=["c10", "c9"], count=11, seed=seed)
    return load(root)


def resized_files_of_16_bits(root):
    for i, image in enumerate(X):
        save(root / str(i % 2) / f"{i}.png", image[..., 0].astype(np.uint16) * 256 + 7)
    return load(root, image_size=16)


def floats(root):
    np.savez(root / "a.npz", x_train=X[:4] / 255, y_train=[3, 1, 1, 3], x_test=X[4:], y_test=[1, 3])
    return load(root / "a.npz")


@pytest.mark.parametrize(
    ("read", "digest", "mean", "std"),
    [
        (quick, "e64562ae7a0d1631", [0.2873], [0.3544]),
        (folders, "a164e1bee5d0477f", [0.4997, 0.5067, 0.4946], [0.2907, 0.2914, 0.2955]),
        (resized_files_of_16_bits, "5bc3b64f83f5d439", [0.4963], [0.1921]),
        (floats, "fd64da3b43acfc1b", [0.5003, 0.5041, 0.4889], [0.2862, 0.2875, 0.3022]),
    ],
)
def test_data_keeps_its_digest_and_its_statistics(tmp_path, read, digest, mean, std):
    data = read(tmp_path)
    prepared = prepare(data, {"test": data.train_count + np.arange(data.test_count)})
    assert (data.digest[:16], prepared.mean, prepared.std) == (digest, mean, std)
