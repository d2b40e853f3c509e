"""Shortened versions of the real protocols, and the images that they train on."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cl_sweeps.config.overrides import key_of
from cl_sweeps.data.cache import load
from cl_sweeps.settings import Source

ONE_BATCH = 16  # images of each of a task's two classes
CIFAR_TRAIN, CIFAR_TEST = 5000, 1000  # images per class
MNIST_TRAIN, MNIST_TEST = 6742, 1135  # of its commonest digit
SOURCES = {"cifar10": ([32, 32, 3], 10), "cifar100": ([32, 32, 3], 100), "mnist": ([28, 28, 1], 10)}  # shape, classes


@dataclass(frozen=True)
class Workload:
    """A product command, and how many images of each class of `source` it is given. With none, it has its own."""

    overrides: tuple[str, ...]
    train: tuple[int, ...] = ()
    test: int = 0
    source: str = "cifar10"

    def plus(self, *overrides: str) -> "Workload":
        """Of two overrides with the same key, the later one counts."""
        by_key = {key_of(override): override for override in (*self.overrides, *overrides)}
        return replace(self, overrides=tuple(by_key.values()))


def protocol(method: str) -> tuple[str, ...]:
    return f"method={method}", "benchmark=cifar10_icf" if method == "icf" else "benchmark=cifar10"


def shortened(method: str, *, batches: float, epochs: int, small: bool = False) -> Workload:
    """All five tasks of a method's CIFAR-10 protocol, with `batches` steps in an epoch.

    What the real protocol does once per task is shrunk with the training, so that it keeps about its share of the
    time: the test set, and the memory, which the nearest-mean readout passes through the network. The gradient probe
    is off, since it would run once in every task instead of once in hundreds of steps. Checkpoints are not shrunk.
    """
    most, real_epochs = (1000, 5) if small else (CIFAR_TRAIN, 20 if method == "icf" else 50)
    train = min(max(1, round(batches)), most // ONE_BATCH) * ONE_BATCH
    share = train * epochs / (most * real_epochs)
    buffer = min(200, max(10 if method == "icf" else 32, round(200 * share)))
    overrides = [*protocol(method), f"epochs={epochs}", f"buffer={buffer}", "diagnostics_every=0"]
    overrides.append("benchmark.drop_last=true")  # ICF's memory would add a tiny batch to each short epoch
    if small:
        overrides.append("scale=small")
    return Workload(tuple(overrides), (train,) * 10, min(CIFAR_TEST, max(1, round(CIFAR_TEST * share))))


def whole(*overrides: str) -> Workload:
    return Workload(overrides, (CIFAR_TRAIN,) * 10, CIFAR_TEST)


def permuted_mnist(method: str, size: float) -> Workload:
    """All 20 tasks. At size 1 every image is used: no digit has more than these."""
    train, test = max(26, round(MNIST_TRAIN * size)), max(1, round(MNIST_TEST * size))
    return Workload((f"method={method}", "benchmark=permuted_mnist"), (train,) * 10, test, "mnist")


def write_images(path: Path, workload: Workload, data: Path | None) -> None:
    """Real images if given and of the right classes; otherwise a random pattern for each class, under noise."""
    counts = {"train": workload.train, "test": (workload.test,) * len(workload.train)}
    arrays: dict[str, np.ndarray] = {
        f"y_{split}": np.repeat(np.arange(len(sizes)), sizes) for split, sizes in counts.items()
    }
    shape, classes = SOURCES[workload.source]
    if data is not None and len(workload.train) == classes:
        real = load(Source(name=workload.source, path=str(data), shape=shape, classes=classes, image_size=None))
        for split, indices in zip(counts, np.split(np.arange(len(real.labels)), [real.train_count]), strict=True):
            chosen = np.concatenate([indices[real.labels[indices] == i][:size] for i, size in enumerate(counts[split])])
            arrays |= {f"x_{split}": real.pixels[chosen], f"y_{split}": real.labels[chosen]}
    else:
        rng = np.random.default_rng(0)
        patterns = rng.integers(128, size=(len(workload.train), 4, 4, shape[2]), dtype=np.uint8)
        patterns = patterns.repeat(shape[0] // 4, axis=1).repeat(shape[1] // 4, axis=2)
        for split in counts:
            images = patterns[arrays[f"y_{split}"]]
            arrays[f"x_{split}"] = images + rng.integers(128, size=images.shape, dtype=np.uint8)
    np.savez(path, allow_pickle=False, **arrays)
