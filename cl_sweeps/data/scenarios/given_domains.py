"""Which of a data set's own domains are trained on and which are tested, with the images of each."""

import numpy as np

from cl_sweeps.data.images import Images
from cl_sweeps.data.splits import by_class, held_share, kept_share, ordering
from cl_sweeps.errors import SettingError
from cl_sweeps.seeds import generator
from cl_sweeps.settings import Stream

ByDomain = dict[str, np.ndarray]


def by_domain(images: Images, start: int, stop: int) -> ByDomain:
    """The indices from `start` to `stop`, for each domain that has any."""
    assert images.domains is not None
    groups = by_class(np.arange(start, stop), images.domains, len(images.domain_names))
    return {name: group for name, group in zip(images.domain_names, groups, strict=True) if len(group)}


def training_domains(images: Images) -> list[str]:
    return list(by_domain(images, 0, images.train_count))


def split_domains(images: Images, stream: Stream) -> tuple[ByDomain, dict[str, dict[str, np.ndarray]]]:
    """Each task's training images, and each test domain's held-out images by split.

    The domains that a listed `domain_order` leaves out are tested in place of the others.
    """
    test_end = images.train_count + images.test_count
    whole, test = by_domain(images, 0, images.train_count), by_domain(images, images.train_count, test_end)
    if isinstance(stream.domain_order, list):
        order = list(map(str, stream.domain_order))
    else:
        order = [list(whole)[position] for position in ordering("domain", stream.domain_order, len(whole))]
    assert isinstance(stream.tasks, int)
    train = {name: whole[name] for name in order[: stream.tasks]}

    if left_out := [name for name in whole if name not in order]:
        test = {name: indices for name, indices in (test or whole).items() if name not in order}
        require(left_out, test, "test images. List it in domain_order to train on it, or add some to data.path")
    elif not test:
        train, test = hold_out(images, train, stream.test_share, "test", stream)
    elif test.keys() in (whole.keys(), train.keys()):
        test = {name: test[name] for name in train}
    train = {
        name: join([kept_share(group, stream) for group in classes_of(images, own)]) for name, own in train.items()
    }

    tested = {name: {"test": indices} for name, indices in test.items()}
    if stream.validation:
        if images.validation_count:
            validation = by_domain(images, test_end, len(images.labels))
            validation = {name: indices for name, indices in validation.items() if name in train or name not in test}
        else:
            train, validation = hold_out(images, train, float(stream.validation), "validation", stream)
        # Images of domains that are no columns of the matrix are pooled, and each set gets them all.
        if validation and (train.keys() != test.keys() or validation.keys().isdisjoint(test)):
            validation = dict.fromkeys(test, join(list(validation.values())))
        require(list(test), validation, "validation images. Add some to data.path, or leave out validation=")
        tested = {name: splits | {"validation": validation[name]} for name, splits in tested.items()}

    if len(untrained := np.setdiff1d(*(images.labels[join(list(part.values()))] for part in (test, train)))):
        raise SettingError(
            f"Class {images.classes[untrained[0]]!r} has no images in the domains that are trained on. "
            "Add some to data.path, remove the class, or train on more domains (tasks=, domain_order=)."
        )
    return train, tested


def hold_out(images: Images, train: ByDomain, share: float, split: str, stream: Stream) -> tuple[ByDomain, ByDomain]:
    """The rest and the held-out share of each class in each domain. A class's only image in a domain is trained on."""
    held = {}
    for name, indices in train.items():
        rng = generator(stream.split_seed, split, name)
        if groups := [group for group in classes_of(images, indices) if len(group) > 1]:
            held[name] = join([held_share(group, share, rng) for group in groups])
    require(list(train), held, f"class with two images, so no {split} image can be held out. Add some to data.path")
    return {name: np.setdiff1d(indices, held[name]) for name, indices in train.items()}, held


def classes_of(images: Images, indices: np.ndarray) -> list[np.ndarray]:
    return by_class(indices, images.labels, len(images.classes))


def join(groups: list[np.ndarray]) -> np.ndarray:
    return np.sort(np.concatenate(groups))


def require(names: list[str], found: ByDomain, what: str) -> None:
    if missing := [name for name in names if name not in found]:
        raise SettingError(f"Domain {missing[0]!r} has no {what}.")
