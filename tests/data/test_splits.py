"""Given validation images, and the order of the classes."""

import numpy as np
import pytest
from sample_data import load, noise, stream

from cl_sweeps.data.splits import ordering, split_images
from cl_sweeps.errors import SettingError

X, Y = noise(12, 16, 16), np.arange(12) % 2
ROWS = {"train": slice(6), "test": slice(6, 8), "val": slice(8, 12)}


def medmnist(path, splits=ROWS, y=Y):
    arrays = {
        f"{split}_{key}": values[ROWS[split]] for split in splits for key, values in (("images", X), ("labels", y))
    }
    np.savez(path, **arrays)
    return load(path)


def split(data, validation):
    training, held_out = split_images(data, stream(validation=validation))
    return training.tolist(), {name: indices.tolist() for name, indices in held_out.items()}


@pytest.mark.parametrize("validation", [0.1, "given"])
def test_given_validation_images_are_the_validation_set(tmp_path, validation):
    data = medmnist(tmp_path / "a.npz")
    assert np.array_equal(data.pixels[..., 0], X)
    assert split(data, validation) == ([*range(6)], {"test": [6, 7], "validation": [8, 9, 10, 11]})


def test_given_validation_images_change_nothing_until_they_are_asked_for(tmp_path):
    data, without = medmnist(tmp_path / "a.npz"), medmnist(tmp_path / "b.npz", ["train", "test"])
    assert (data.digest, split(data, 0)) == (without.digest, split(without, 0))
    assert "4 validation images are scored when validation=" in data.notes[-1]
    other = medmnist(tmp_path / "c.npz", y=np.array([*Y[:11], 7]))
    assert (other.digest, other.validation_count) == (data.digest, 3)
    assert len({data.validation_digest, other.validation_digest, without.validation_digest}) == 3


def test_validation_images_that_cannot_serve_are_named(tmp_path):
    with pytest.raises(SettingError, match=r"has none.*validation=0\.1"):
        split(medmnist(tmp_path / "a.npz", ["train", "val"]), "given")
    with pytest.raises(SettingError, match="'1' has no validation images"):
        split(medmnist(tmp_path / "b.npz", y=np.array([*Y[:8], 0, 0, 0, 0])), "given")


def test_seed_1993_gives_the_class_order_of_the_field():
    assert ordering("class", 1993, 100)[:6].tolist() == [68, 56, 78, 8, 23, 84]
