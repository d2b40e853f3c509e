"""The evaluations during training as lines to draw: each point is a mean over all of a condition's seeds."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.figures.axes import first_task, row_tasks
from cl_sweeps.store.result import Content


class Piece(NamedTuple):
    """The part of a line within one task."""

    x: np.ndarray
    y: np.ndarray


def seeds_share_steps(condition: Condition) -> bool:
    return len({(*curve["step"], *curve["task"]) for curve in condition.values("curve").values()}) == 1


def pieces(result: Content, key: str, *, by_task: bool) -> Iterator[Piece]:
    """Against steps, or `by_task`: 1.5 is then halfway through the second task's steps."""
    curve = result["curve"]
    steps, tasks, values = np.array(curve["step"]), np.array(curve["task"]), np.array(curve[key], dtype=float)
    spans = pairwise([first_task(result) - 1, *row_tasks(result)])  # joint training's one spans all the tasks
    start, on_all = 0, np.nan  # the step and the accuracy at the end of the task before
    for task, (left, right) in zip(np.unique(tasks), spans, strict=False):
        own = tasks == task
        x, y = steps[own], values[own]
        if key == "earlier_accuracy":  # as a task begins, the earlier ones are all those so far
            x, y = np.append(start, x), np.append(on_all, y)
        end = x[-1]
        if by_task:
            x = right - (right - left) * (end - x) / max(end - start, 1)
        start, on_all = end, np.array(curve["accuracy"])[own][-1]
        if not np.isnan(y).any():
            yield Piece(x, y)


def mean_piece(seeds: tuple[Piece, ...]) -> Piece:
    """Each seed is joined by straight lines between its evaluations. The mean starts where all have had one."""
    x = np.unique(np.concatenate([seed.x for seed in seeds]))
    x = x[x >= max(seed.x[0] for seed in seeds)]
    return Piece(x, np.mean([np.interp(x, *seed) for seed in seeds], axis=0))


def mean_line(condition: Condition, key: str, *, by_task: bool) -> Piece:
    """That of the earlier tasks breaks at each change of task, since one more task counts from there on."""
    seeds = (pieces(result, key, by_task=by_task) for result in condition.results)
    means = list(map(mean_piece, zip(*seeds, strict=True)))
    if key == "earlier_accuracy":
        means = [Piece(np.append(x[0], x), np.append(np.nan, y)) for x, y in means]
    return Piece(np.concatenate([mean.x for mean in means]), np.concatenate([mean.y for mean in means]))


def task_changes(condition: Condition, *, by_task: bool) -> tuple[float, ...]:
    return tuple(piece.x[-1] for piece in pieces(condition.results[0], "accuracy", by_task=by_task))[:-1]
