"""Generalized class-incremental streams (Mi et al., CVPR Workshops 2020), as sampled in the CLS-ER code.

Departure: that code draws each phase from the generator that its memory also uses, so its stream depends on the
method. Here all phases come from a private generator, and every method sees the same ones.
"""

import numpy as np

from cl_sweeps.errors import SettingError
from cl_sweeps.seeds import generator
from cl_sweeps.settings import Gcil

LONGTAIL_BASE = 0.984
MAX_REDRAWS = 10_000


def phases(train: np.ndarray, labels: np.ndarray, count: int, settings: Gcil) -> list[np.ndarray]:
    """The data set indices of each phase. No image appears twice."""
    rng = generator(settings.seed, "gcil")
    unused = {int(label): rng.permutation(train[labels[train] == label]) for label in np.unique(labels[train])}
    result = []
    for phase in range(count):
        available = [label for label, left in unused.items() if len(left)]
        if not available:
            raise SettingError(f"The images run out after {phase} phases. Lower tasks= or benchmark.gcil.phase_size.")
        chosen = rng.choice(available, rng.integers(min(settings.max_classes, len(available))) + 1, replace=False)
        weights = LONGTAIL_BASE**chosen if settings.weighting == "longtail" else np.ones(len(chosen))
        taken = []
        for label, size in zip(chosen, class_sizes(weights, settings.phase_size, rng), strict=True):
            taken.append(unused[label][:size])
            unused[label] = unused[label][size:]
        result.append(np.concatenate(taken))
    return result


def class_sizes(weights: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
    """A multinomial sample in which every class appears."""
    for _ in range(MAX_REDRAWS):
        if (sizes := rng.multinomial(total, weights / weights.sum())).all():
            return sizes
    raise SettingError(
        f"benchmark.gcil.phase_size={total} is too small for {len(weights)} classes to appear in a phase. "
        "Raise it, or lower benchmark.gcil.max_classes."
    )


def first_appearance(parts: list[np.ndarray], labels: np.ndarray, classes: int) -> tuple[np.ndarray, list[int]]:
    """All classes in order of first appearance, and how many have appeared by the end of each phase."""
    order: dict[int, None] = {}
    stops = []
    for part in parts:
        order |= dict.fromkeys(labels[part].tolist())
        stops.append(len(order))
    return np.array(list(order | dict.fromkeys(range(classes)))), stops
