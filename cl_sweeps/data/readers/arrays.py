"""Arrays, as people save them, to `Images`. What is wrong with one is a ValueError until its file is known."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cl_sweeps.data.depth import Depth, ranges_of, settle, to_bytes
from cl_sweeps.data.images import Images, check_memory, natural_order, plain_name
from cl_sweeps.data.readers.names import no_class, usual_spellings

FEWER = "Save fewer or smaller images, as uint8"


class Split(NamedTuple):
    key: str  # of its images
    images: np.ndarray
    labels: np.ndarray
    domains: np.ndarray | None


def from_arrays(
    arrays: Sequence[tuple[np.ndarray, ...]],
    names: Sequence[str] | None,
    keys: Sequence[tuple[str, ...]] = (("x_train", "y_train"), ("x_test", "y_test")),
    domain_names: Sequence[str] | None = None,
) -> Images:
    """From the images, labels and any domains of the training split, then of any test and validation splits."""
    splits: list[Split] = []
    for (x, y, *more), (x_key, y_key, *more_keys) in zip(arrays, keys, strict=False):
        if splits and not x.size and not y.size:
            continue
        domains = as_labels(more[0], len(x), more_keys[0]) if more else None
        splits.append(Split(x_key, channels_last(x, x_key), as_labels(y, len(x), y_key), domains))
        if splits[-1].images.shape[1:] != splits[0].images.shape[1:]:
            raise ValueError(f"{x_key} has images of shape {x.shape[1:]}, unlike {keys[0][0]}. Give both one shape")
    notes: list[str] = []
    splits = labelled(splits, names, notes)
    pixels, depth = join_images(splits)
    numbers, classes = number_classes(np.concatenate([split.labels for split in splits]), names)
    validation_count = len(splits[2].labels) if len(splits) > 2 else 0
    train_count = len(splits[0].labels)
    images = Images(pixels, numbers, train_count, classes, validation_count=validation_count, notes=notes, depth=depth)
    if columns := [split.domains for split in splits if split.domains is not None]:
        domains = np.concatenate(columns)
        if domains.dtype.kind == "U":
            usual = usual_spellings(domains.tolist())
            domains = np.array([usual[name] for name in domains.tolist()])
        domains, domain_names = number_classes(domains, domain_names, "domains")
        if len(set(domain_names)) < len(domain_names):
            raise ValueError("two of its domains have one name. Give each its own")
        return replace(images, domains=domains, domain_names=domain_names)
    return images


def labelled(splits: list[Split], names: Sequence[str] | None, notes: list[str]) -> list[Split]:
    """The splits without the images that have no class. A held-out split of nothing else is dropped."""
    values = np.unique(np.concatenate([split.labels for split in splits])).astype(str).tolist()
    named = names is not None and len(names) == len(values)
    classes = set(values) if named else set(values) - no_class(values)
    kept: list[Split] = []
    for key, images, labels, domains in splits:
        if len(kept) == 2:  # validation images add no class
            classes = {str(label) for split in kept for label in np.unique(split.labels).tolist()}
        keep = np.isin(labels.astype(str), list(classes))
        if not keep.all():
            label = labels[~keep][0].item()
            notes.append(
                f"Images of {key} with the label {label!r}, which is no class, are left out: {(~keep).sum():,}."
            )
            images, labels, domains = images[keep], labels[keep], None if domains is None else domains[keep]
        if len(labels):
            kept.append(Split(key, images, labels, domains))
        elif not kept:
            raise ValueError(f"none of the images of {key} has a class")
    return kept


def join_images(splits: list[Split]) -> tuple[np.ndarray, Depth]:
    forms, ranges = [], []
    for key, images, *_ in splits:
        # Integers of one type have one meaning. Floats may have been divided in one split and not in another.
        forms.append(f"images of {key}" if images.dtype.kind == "f" else f"{images.dtype} images")
        try:
            ranges.append(ranges_of(images))
        except ValueError as error:
            raise ValueError(f"{key} cannot be read: {error}. Replace them with numbers") from None
    counts = [len(split.images) for split in splits]
    depth, levels = settle(np.concatenate(ranges), np.repeat(forms, counts).tolist(), counts[0])
    parts = [split.images for split in splits]
    if levels is None:
        check_memory(4 * sum(part.size for part in parts), FEWER)
        return np.concatenate(parts, dtype=np.float32), depth
    parts = [to_bytes(part, levels[form]) if form in levels else part for part, form in zip(parts, forms, strict=True)]
    return np.concatenate(parts), depth


def channels_last(images: np.ndarray, key: str) -> np.ndarray:
    shape = images.shape
    if images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4 and shape[1] in (1, 3, 4):
        if shape[3] in (1, 3, 4):
            raise ValueError(f"{key} has shape {shape}, so either axis 1 or axis 3 could be its channels")
        images = images.transpose(0, 2, 3, 1)
    if images.ndim != 4 or images.dtype.kind not in "buif" or not images.size:
        raise ValueError(f"{key} must be numbers of shape (N, height, width[, channels]), not {images.dtype} {shape}")
    if images.shape[3] == 4 and images[..., 3].min() == images.max():  # opaque RGBA
        images = images[..., :3]
    if images.shape[3] not in (1, 3):
        raise ValueError(f"{key} has shape {shape}. Save its images with 1 or 3 channels")
    return images


def text(values: np.ndarray) -> list[str]:
    return [plain_name(v.decode() if isinstance(v, bytes) else str(v)).strip() for v in values.ravel().tolist()]


def as_labels(labels: np.ndarray, count: int, key: str) -> np.ndarray:
    """One integer or string for each image."""
    if labels.shape in ((count,), (count, 1), (1, count)):
        labels = labels.ravel()
    elif labels.ndim != 2 or len(labels) != count:
        raise ValueError(f"{key} has shape {labels.shape}, but must hold one label for each of {count} images")
    elif ((labels == 1).sum(axis=1) == 1).all() and np.count_nonzero(labels) == count:
        labels = labels.argmax(axis=1)
    else:
        raise ValueError(f"{key} has shape {labels.shape} but is not one-hot. Give each image exactly one class")
    if labels.dtype.kind in "SU":
        return np.array(text(labels))
    if labels.dtype.kind not in "buif" or not np.isfinite(labels).all() or (labels != np.round(labels + 0)).any():
        raise ValueError(f"{key} must hold whole numbers or text, with none missing")
    return labels.astype(np.int64)


def number_classes(
    labels: np.ndarray, names: Sequence[str] | None, kind: str = "classes"
) -> tuple[np.ndarray, list[str]]:
    """Each label as a position among the classes that occur, and those classes' names. Domains are numbered alike."""
    values, numbers = np.unique(labels, return_inverse=True)
    classes = [str(value) for value in values.tolist()]
    if labels.dtype.kind == "U":
        order = sorted(range(len(classes)), key=lambda i: natural_order(classes[i]))
        numbers, classes = np.argsort(order)[numbers], [classes[i] for i in order]
    elif names is not None and values[0] >= 0 and values[-1] < len(names):
        classes = [names[value] for value in values]
    elif names is not None:
        if len(names) != len(classes):
            raise ValueError(
                f"it names {len(names)} {kind}, but its labels have {len(classes)}. Give one name for each"
            )
        classes = list(names)
    return numbers.astype(np.int64), classes
