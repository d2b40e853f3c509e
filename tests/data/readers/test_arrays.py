""".npz files as people save them."""

import numpy as np
import pytest
from sample_data import load, noise

from cl_sweeps.data import images
from cl_sweeps.data.readers import arrays
from cl_sweeps.errors import SettingError

X, Y = noise(9, 16, 20, 3), np.array([2, 0, 1] * 3)


def saved(tmp_path, x=X, y=Y, keys=("x_train", "y_train", "x_test", "y_test"), **more):
    np.savez(tmp_path / "data.npz", **dict(zip(keys, (x[:6], y[:6], x[6:], y[6:]), strict=False)) | more)
    return tmp_path / "data.npz"


SAME_DATA = {
    "channels first": {"x": X.transpose(0, 3, 1, 2)},
    "floats to 1": {"x": X / 255},
    "half floats": {"x": (X / 255).astype(np.float16)},
    "floats to 255": {"x": X.astype(np.float32)},
    "int64": {"x": X.astype(np.int64)},
    "16 bits": {"x": X.astype(np.uint16) * 257},
    "opaque RGBA": {"x": np.pad(X, [(0, 0)] * 3 + [(0, 1)], constant_values=255)},
    "only one split scaled": {"x_test": X[6:] / 255},
    "column of labels": {"y": Y[:, None]},
    "one-hot": {"y": np.eye(3)[Y]},
    "float labels": {"y": Y.astype(float)},
    "labels from 1": {"y": Y + 1},
    "negative labels": {"y": Y * 5 - 7},
    "text labels": {"y": np.array(["c2", "c9", "c10"])[Y]},
    "byte labels": {"y": np.array([b"ant", b"bee", b"cow"])[Y]},
    "MedMNIST's keys": {"keys": ("train_images", "train_labels", "test_images", "test_labels")},
    "val for test": {"keys": ("X_train", "Y_train", "X_val", "Y_val")},
    "an unused pickle": {"notes": np.array({"a": 1})},
}


@pytest.mark.parametrize("name", SAME_DATA)
def test_the_same_data_however_it_was_saved(tmp_path, name):
    data = load(saved(tmp_path, **SAME_DATA[name]))
    assert np.array_equal(data.pixels, X)
    assert (data.labels.tolist(), data.train_count) == (Y.tolist(), 6)


def test_grey_images_without_a_test_split(tmp_path):
    data = load(saved(tmp_path, x=X[..., 0], keys=("x", "y")))
    assert np.array_equal(data.pixels, X[:6, ..., :1])
    assert data.train_count == 6


@pytest.mark.parametrize(("labels", "names"), [(Y, "abc"), (Y + 1, "abc"), (Y + 1, "-abc"), (Y * 2, "a-b-c")])
def test_class_names(tmp_path, labels, names):
    assert load(saved(tmp_path, y=labels, classes=list(names))).classes == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": X / 127.5 - 1}, "before any normalisation"),
        ({"x": X / 100}, "before any normalisation"),
        ({"x": np.where(X > 9, X, np.nan)}, "values from nan"),
        ({"x": X.reshape(9, -1)}, "x_train must be numbers of shape"),
        ({"x": X[:, :3]}, "could be its channels"),
        ({"x": X[..., :2]}, "1 or 3 channels"),
        ({"x_test": X[6:, :8]}, "Give both one shape"),
        ({"y_test": Y}, "one label for each"),
        ({"y": Y / 2}, "whole numbers"),
        ({"y": np.ones((9, 3))}, "not one-hot"),
        ({"y": Y * 0}, "one class"),
        ({"y": Y.astype(object)}, "Python objects"),
        ({"keys": ("arr_0", "arr_1")}, "no training images"),
        ({"keys": ("x_train", "y_train", "x_test")}, "x_test in place of"),
        ({"classes": ["a", "b"]}, "names 2 classes"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, changes, message):
    with pytest.raises(SettingError, match=rf"data\.path=.*{message}"):
        load(saved(tmp_path, **changes))


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-50], lambda b: b[:900] + bytes(9) + b[909:]])
def test_a_damaged_file(tmp_path, damage):
    path = saved(tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SettingError, match=r"not a whole \.npz"):
        load(path)


def test_too_much_data_is_refused_before_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "memory_limit", lambda: 4000)
    monkeypatch.setattr(arrays, "read_array", None)
    with pytest.raises(SettingError, match="The limit is"):
        load(saved(tmp_path))


def test_data_of_another_benchmark_is_refused(tmp_path):
    with pytest.raises(SettingError, match="the cifar10 benchmark has"):
        load(saved(tmp_path), "cifar10", shape=[32, 32, 3], classes=10)
