"""A run's loss curves, thinned so that the page can hold those of every run."""

from dataclasses import dataclass

import numpy as np

from cl_sweeps.store.result import Rows

MIN_POINTS, MAX_POINTS = 50, 300  # of a curve
POINTS_IN_A_STORE = 250_000  # the curves of a large store are coarser, down to MIN_POINTS


@dataclass(frozen=True)
class Losses:
    """Each point is a mean over the steps since the point before. No point spans two tasks."""

    terms: list[str]
    tasks: np.ndarray  # (points,)
    steps: np.ndarray  # (points,): the last step of each
    means: np.ndarray  # (points, terms); NaN where the term was absent or not finite


def points_for(runs: int) -> int:
    return min(MAX_POINTS, max(MIN_POINTS, POINTS_IN_A_STORE // max(runs, 1)))


def thinned_losses(history: Rows, points: int) -> Losses | None:
    """At most `points`, and one more for each change of task. None if the run took no steps."""
    names = [name for name in dict.fromkeys(name for row in history for name in row) if name.startswith("loss/")]
    rows = [row for row in history if not row.keys().isdisjoint(names)]
    if not rows:
        return None
    table = np.array([[row.get(name, np.nan) for name in ("task", "step", *names)] for row in rows])
    tasks, steps, values = table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:]

    point_of_row = np.arange(len(rows)) * points // len(rows)
    starts = np.flatnonzero(np.append(True, (np.diff(point_of_row) != 0) | (np.diff(tasks) != 0)))
    ends = np.append(starts[1:], len(rows)) - 1

    # A row is the mean over a block of steps, and an epoch's last block is shorter than the others.
    weights = np.diff(steps, prepend=0)[:, None] * np.isfinite(values)
    with np.errstate(invalid="ignore"):
        means = np.add.reduceat(weights * np.nan_to_num(values), starts) / np.add.reduceat(weights, starts)
    return Losses([name.removeprefix("loss/") for name in names], tasks[ends], steps[ends], means)
