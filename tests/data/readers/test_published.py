"""The published data sets, as miniatures in their formats. Downloads go to a server on the loopback address."""

import gzip
import pickle
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from sample_data import load, noise, save
from torchvision import datasets
from torchvision.datasets.utils import calculate_md5

from cl_sweeps.data import cache
from cl_sweeps.data.readers import published
from cl_sweeps.errors import SettingError

LABELS = [*range(10)] * 2


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Serves `tmp_path`, and stands in for every address that the data sets have."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("CL_SWEEPS_CACHE", str(tmp_path / "cache"))
        for kind in (datasets.CIFAR10, datasets.CIFAR100):
            monkeypatch.setattr(kind, "url", url + kind.filename)
        for kind in (datasets.MNIST, datasets.FashionMNIST):
            monkeypatch.setattr(kind, "mirrors", [f"{url}gone/", f"{url}MNIST/raw/"])
        monkeypatch.setattr(published, "TINY_IMAGENET", ([f"{url}tiny-imagenet-200.zip"], "0"))
        yield url
        http.shutdown()


def cifar10(root, monkeypatch):
    folder, pixels, sums = root / "cifar-10-batches-py", noise(20, 3, 32, 32), {}
    folder.mkdir()
    for name, content in {
        "data_batch_1": {"data": pixels[:10].reshape(10, -1), "labels": LABELS[:10]},
        "test_batch": {"data": pixels[10:].reshape(10, -1), "labels": LABELS[10:]},
        "batches.meta": {"label_names": list("abcdefghij")},
    }.items():
        (folder / name).write_bytes(pickle.dumps(content))
        sums[name] = calculate_md5(folder / name)
    archive = shutil.make_archive(root / "cifar-10-python", "gztar", root, folder.name)
    monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", calculate_md5(archive))
    monkeypatch.setattr(datasets.CIFAR10, "train_list", [["data_batch_1", sums["data_batch_1"]]])
    monkeypatch.setattr(datasets.CIFAR10, "test_list", [["test_batch", sums["test_batch"]]])
    monkeypatch.setitem(datasets.CIFAR10.meta, "md5", sums["batches.meta"])
    return folder, pixels.transpose(0, 2, 3, 1)


def mnist(root, monkeypatch, labels=LABELS):
    folder, pixels, sums = root / "MNIST/raw", noise(20, 28, 28), []
    folder.mkdir(parents=True)
    labels = np.array(labels, dtype=np.uint8)
    for name, array in zip(published.IDX_FILES, (pixels[:10], labels[:10], pixels[10:], labels[10:]), strict=True):
        content = np.array([0x800 + array.ndim, *array.shape], dtype=">u4").tobytes() + array.tobytes()
        (folder / name).write_bytes(content)
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))
        sums.append((f"{name}.gz", calculate_md5(folder / f"{name}.gz")))
    monkeypatch.setattr(datasets.MNIST, "resources", sums)
    return folder, pixels[..., None]


def tinyimagenet(root, monkeypatch):
    folder, pixels = root / "tiny-imagenet-200", noise(20, 64, 64, 3)
    for i in range(10):  # PNG content, so that pixels can be compared
        save(folder / f"train/n0{i}/images/n0{i}_0.JPEG", pixels[i], format="png")
        (folder / f"train/n0{i}/n0{i}_boxes.txt").touch()
        save(folder / f"val/images/val_{9 - i}.JPEG", pixels[10 + i], format="png")
    save(folder / "test/images/test_0.JPEG", pixels[0])
    (folder / "val/val_annotations.txt").write_text(
        "".join(f"val_{i}.JPEG\tn0{9 - i}\t0\t0\t9\t9\n" for i in range(10))
    )
    archive = shutil.make_archive(folder, "zip", root, folder.name)
    monkeypatch.setattr(published, "TINY_IMAGENET", (published.TINY_IMAGENET[0], calculate_md5(archive)))
    return folder, pixels


MAKERS = [cifar10, mnist, tinyimagenet]


def unpacked_files(folder):
    return [path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".gz"]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("form", ["root", "inner", "renamed", "packed", "download"])
def test_each_form_gives_the_same_data(tmp_path, monkeypatch, make, form):
    folder, pixels = make(tmp_path, monkeypatch)
    path = {"inner": folder, "download": None}.get(form, tmp_path)
    if form == "renamed":
        path = folder.rename(tmp_path / "my copy")
    for file in unpacked_files(folder) if form == "packed" else []:
        file.unlink()
    if form == "packed" and make is not mnist:
        shutil.rmtree(folder)
    data = load(path, make.__name__)
    assert np.array_equal(data.pixels, pixels)
    assert (data.labels.tolist(), data.train_count) == (LABELS, 10)
    assert form != "packed" or unpacked_files(folder) == []


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (cifar10, "cifar-10-batches-py/test_batch"),
        (cifar10, "cifar-10-python.tar.gz"),
        (mnist, "MNIST/raw/t10k-images-idx3-ubyte"),
        (mnist, "MNIST/raw/train-labels-idx1-ubyte"),
        (mnist, "MNIST/raw/train-images-idx3-ubyte.gz"),
        (tinyimagenet, "tiny-imagenet-200/val/val_annotations.txt"),
        (tinyimagenet, "tiny-imagenet-200/train/n03/images/n03_0.JPEG"),
        (tinyimagenet, "tiny-imagenet-200.zip"),
    ],
)
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_off_file_gets_one_message(tmp_path, monkeypatch, make, name, share):
    make(tmp_path, monkeypatch)
    file = tmp_path / name
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    if name.endswith("ubyte.gz"):
        file.with_suffix("").unlink()
    with pytest.raises(SettingError, match=r"not a whole copy|cannot be read|has no test images"):
        load(file if "/" not in name else tmp_path, make.__name__)


@pytest.mark.parametrize("name", published.PUBLISHED)
def test_no_copy_and_no_download(tmp_path, name):
    with pytest.raises(SettingError, match="holds no copy"):
        load(tmp_path, name)
    with pytest.raises(SettingError, match=r"could not be downloaded \(http://127.*404.*Set data\.path="):
        load(None, name)


def test_a_cut_off_download_is_fetched_again_and_a_whole_one_is_kept(tmp_path, monkeypatch):
    _, pixels = cifar10(tmp_path, monkeypatch)
    archive = tmp_path / "cifar-10-python.tar.gz"
    whole = archive.read_bytes()
    archive.write_bytes(whole[:1000])
    with pytest.raises(SettingError, match="could not be downloaded"):
        load(None, "cifar10")
    archive.write_bytes(whole)
    assert np.array_equal(load(None, "cifar10").pixels, pixels)
    archive.unlink()
    shutil.rmtree(tmp_path / "cache" / f"decoded-{cache.FORMAT}")
    cache.open_entry.cache_clear()
    assert np.array_equal(load(None, "cifar10").pixels, pixels)


def test_fashion_mnist_is_not_taken_for_mnist(tmp_path, monkeypatch):
    folder, _ = mnist(tmp_path, monkeypatch, published.FIRST_LABELS["FashionMNIST"] + LABELS[8:])
    with pytest.raises(SettingError, match="holds FashionMNIST, not MNIST"):
        load(folder, "mnist")
