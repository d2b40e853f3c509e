"""Files of arrays as people save them."""

import io
import zipfile

import numpy as np
import pytest
import torch
from sample_data import load, noise
from scipy.io import savemat

from cl_sweeps.data import images
from cl_sweeps.data.levels import prepare
from cl_sweeps.data.readers import array_files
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
    "12 bits": {"x": X.astype(np.uint16) * 16},
    "signed, as a CT scan": {"x": X.astype(np.int16) * 9 - 1024},
    "floats from -1 to 1": {"x": X / 127.5 - 1},
    "small floats": {"x": X / 1e6},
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
    "dev for test": {"keys": ("x_train", "y_train", "x_dev", "y_dev")},
    "a holdout": {"keys": ("x", "y", "x_holdout", "y_holdout")},
    "short keys": {"keys": ("Xtr", "Ytr", "Xte", "Yte")},
    "an array of splits": {"keys": (), "images": X, "labels": Y, "split": ["train"] * 6 + ["Test"] * 3},
    "an unused pickle": {"notes": np.array({"a": 1})},
}


@pytest.mark.parametrize("name", SAME_DATA)
def test_the_same_data_however_it_was_saved(tmp_path, name):
    data = load(saved(tmp_path, **SAME_DATA[name]))
    assert np.array_equal(prepare(data, {}).pixels, X)
    assert (data.labels.tolist(), data.train_count) == (Y.tolist(), 6)


def test_arrays_that_are_not_used_are_named(tmp_path):
    assert "These arrays are not used: test_ids, x_extra." in load(saved(tmp_path, test_ids=Y, x_extra=X)).notes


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
        ({"x": X * 16.0, "x_test": X[6:] / 255}, "Give all images one scale"),
        ({"x": np.where(X > 9, X, np.nan)}, "NaN or infinite"),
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
        ({"keys": ("x", "y"), "test_idx": [4, 5]}, "test_idx seems to give a split"),
        ({"keys": ("x", "y"), "is_train": Y[:6] > 0}, "is_train seems to give a split"),
        ({"keys": ("x", "y"), "split": Y[:6]}, "split seems to give a split"),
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
    monkeypatch.setattr(array_files, "read_npy", None)
    with pytest.raises(SettingError, match="The limit is"):
        load(saved(tmp_path))


def test_data_of_another_benchmark_is_refused(tmp_path):
    with pytest.raises(SettingError, match="the cifar10 benchmark has"):
        load(saved(tmp_path), "cifar10", shape=[32, 32, 3], classes=10)


@pytest.mark.parametrize("marker", [-1, -100])
def test_unlabelled_images_are_left_out_with_a_note(tmp_path, marker):
    data = load(saved(tmp_path, y=np.where(np.arange(9) == 1, marker, Y), classes=list("abc")))
    assert (data.classes, data.train_count) == (["a", "b", "c"], 5)
    assert np.array_equal(data.pixels, np.delete(X, 1, axis=0))
    assert f"label {marker}, which is no class, are left out: 1" in data.notes[0]


def test_a_test_split_with_no_labels_is_no_test_split(tmp_path):
    data = load(saved(tmp_path, y_test=[-1] * 3))
    assert (len(data.classes), data.train_count, data.test_count) == (3, 6, 0)


def test_minus_one_is_a_class_beside_one_or_when_it_is_named(tmp_path):
    assert load(saved(tmp_path, y=np.where(Y, 1, -1))).classes == ["-1", "1"]
    assert load(saved(tmp_path, y=Y - 1, classes=["bad", "fair", "good"])).classes == ["bad", "fair", "good"]


def write_npy_folder(path):
    path.mkdir()
    for name, array in {"X_train": X[:6], "y_train": Y[:6], "X_test": X[6:], "y_test": Y[6:]}.items():
        np.save(path / f"{name}.npy", array)


def write_svhn(path):
    path.mkdir()
    for split, rows in (("train", slice(6)), ("test", slice(6, 9)), ("extra", slice(2))):
        savemat(path / f"{split}_32x32.mat", {"X": X[rows].transpose(1, 2, 3, 0), "y": Y[rows, None] + 1})


def write_split_folders(path):
    for split, rows in (("train", slice(6)), ("test", slice(6, 9))):
        (path / split).mkdir(parents=True)
        np.save(path / split / "images.npy", X[rows])
        np.save(path / split / "labels.npy", Y[rows])


def write_kmnist(path):
    path.mkdir()
    for name, array in {"train-imgs": X[:6], "train-labels": Y[:6], "test-imgs": X[6:], "test-labels": Y[6:]}.items():
        np.savez(path / f"kmnist-{name}.npz", array)


WRITERS = {
    "folders": write_split_folders,
    "kmnist": write_kmnist,
    "npy": write_npy_folder,
    "svhn": write_svhn,
    "last.mat": lambda path: savemat(path, {"X": X.transpose(1, 2, 3, 0), "y": Y[:, None] + 1}),
    "first.mat": lambda path: savemat(path, {"images": X, "labels": Y, "classes": np.array([*"abc"], dtype=object)}),
    "pair.pt": lambda path: torch.save((torch.tensor(X).permute(0, 3, 1, 2) / 255, torch.tensor(Y)), path),
    "keys.pth": lambda path: torch.save({"data": torch.tensor(X), "targets": Y.tolist()}, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats_of_arrays(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = load(tmp_path / name)
    assert np.array_equal(data.pixels, X)
    assert (data.labels.tolist(), data.train_count) == (Y.tolist(), 9 if "." in name else 6)


@pytest.mark.parametrize("name", ["last.mat", "pair.pt"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_off_file_of_another_format(tmp_path, name, share):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(SettingError, match=r"not a whole|in place of"):
        load(path)


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.parquet", "a.csv", "batch.bin", "cifar-10-binary.tar.gz"])
@pytest.mark.parametrize("benchmark", ["custom", "cifar10"])
def test_a_format_that_is_not_read_is_not_called_damaged(tmp_path, name, benchmark):
    (tmp_path / name).write_bytes(bytes(200))
    with pytest.raises(SettingError, match=r"not read.*Give"):
        load(tmp_path / name, benchmark)


def test_the_unpacked_binary_version_of_cifar_is_named(tmp_path):
    (tmp_path / "cifar-10-batches-bin").mkdir()
    with pytest.raises(SettingError, match=r"binary or MATLAB version.*cifar-10-python\.tar\.gz"):
        load(tmp_path, "cifar10")


@pytest.mark.parametrize("key", ["x", "y", "classes"])
def test_an_array_that_claims_more_than_it_has_is_not_allocated(tmp_path, key):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 32, 32, 3)})
    np.savez(tmp_path / "data.npz", **{name: array for name, array in (("x", X), ("y", Y)) if name != key})
    with zipfile.ZipFile(tmp_path / "data.npz", "a") as archive:
        archive.writestr(f"{key}.npy", header.getvalue())
    with pytest.raises(SettingError, match=f"{key} claims 3,072,000,000,000 bytes"):
        load(tmp_path / "data.npz")


def test_the_memory_limit_needs_no_sysconf(monkeypatch):
    monkeypatch.delattr("os.sysconf")
    assert images.memory_limit() > 10**8


@pytest.mark.parametrize("setting", [{"labels": "folders"}, {"label_column": "kind"}, {"class_depth": 2}])
def test_settings_for_folders_are_refused_for_arrays(tmp_path, setting):
    write_npy_folder(tmp_path / "npy")
    for path, name in ((saved(tmp_path), "custom"), (tmp_path / "npy", "custom"), (None, "quick"), (None, "cifar10")):
        with pytest.raises(SettingError, match=rf"data\.{next(iter(setting))}=.* has no effect"):
            load(path, name, **setting)
