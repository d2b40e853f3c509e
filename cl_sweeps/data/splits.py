"""Which images are trained on and which are held out, and the order of the classes or domains."""

from collections.abc import Sequence

import numpy as np

from cl_sweeps.data.images import Images
from cl_sweeps.errors import SettingError
from cl_sweeps.seeds import generator
from cl_sweeps.settings import Stream


def by_class(indices: np.ndarray, labels: np.ndarray, classes: int) -> list[np.ndarray]:
    """`indices` grouped by label, each group in its given order."""
    ends = np.bincount(labels[indices], minlength=classes).cumsum()
    return np.split(indices[np.argsort(labels[indices], kind="stable")], ends[:-1])


def check_classes(images: Images, indices: np.ndarray, split: str) -> None:
    counts = np.bincount(images.labels[indices], minlength=len(images.classes))
    if not counts.all():
        name = images.classes[counts.argmin()]
        raise SettingError(f"Class {name!r} has no {split} images in data.path. Add some, or remove the class.")


def held_share(group: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A random share of one class's images: at least one, and never all."""
    return rng.permutation(group)[: np.clip(round(share * len(group)), 1, len(group) - 1)]


def kept_share(group: np.ndarray, stream: Stream) -> np.ndarray:
    """Those of one class's training images that the scale keeps."""
    return group[: stream.keep_per_class or max(1, round(stream.keep * len(group)))]


def split_images(images: Images, stream: Stream) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Training indices and held-out ones. The split depends on `split_seed` alone, so all runs share it."""

    def hold_out(groups: list[np.ndarray], share: float, name: str) -> list[np.ndarray]:
        rng = generator(stream.split_seed, name)
        taken = []
        for group, label in zip(groups, images.classes, strict=True):
            if len(group) < 2:
                raise SettingError(
                    f"Class {label!r} has too few images to hold out a {name} image. Add some to data.path."
                )
            taken.append(held_share(group, share, rng))
        held_out[name] = np.sort(np.concatenate(taken))
        return [np.setdiff1d(group, held) for group, held in zip(groups, taken, strict=True)]

    test_end = images.train_count + images.test_count
    held_out = {"test": np.arange(images.train_count, test_end)}
    groups = by_class(np.arange(images.train_count), images.labels, len(images.classes))
    if not len(held_out["test"]):
        groups = hold_out(groups, stream.test_share, "test")
    check_classes(images, np.concatenate(groups), "training")
    check_classes(images, held_out["test"], "test")
    groups = [kept_share(group, stream) for group in groups]
    if stream.validation and images.validation_count:
        held_out["validation"] = np.arange(test_end, len(images.labels))
        check_classes(images, held_out["validation"], "validation")
    elif stream.validation == "given":
        raise SettingError(
            "validation=given needs validation images beside the training and test images, and the data has none. "
            "Give the share of the training images to hold out, such as validation=0.1."
        )
    elif stream.validation:
        groups = hold_out(groups, stream.validation, "validation")
    return np.sort(np.concatenate(groups)), held_out


def ordering(kind: str, setting: int | Sequence[int | str] | None, count: int) -> np.ndarray:
    """What `class_order` or `domain_order` stands for, once names have been turned into numbers."""
    if setting is None:
        return np.arange(count)
    if isinstance(setting, int):
        return np.random.RandomState(setting).permutation(count)  # as PyCIL and PILOT, whose usual seed is 1993
    if len(setting) != count or set(setting) != set(range(count)):
        raise SettingError(f"{kind}_order={setting} must list each {kind} from 0 to {count - 1} once.")
    return np.array(setting)


def class_order(setting: int | list[int] | None, classes: int) -> np.ndarray:
    return ordering("class", setting, classes)
