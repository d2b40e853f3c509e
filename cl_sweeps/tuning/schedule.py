"""In what groups a search proposes its trials, where it stops them, and which go on."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from cl_sweeps.metrics import final_accuracy
from cl_sweeps.store.searches import TrialRecord

PRESET = 0  # its place among the trials
WAVE = 10
KEPT = (1 / 5, 1 / 3)  # the share of the trials that go on from each stop
FEWEST_KEPT = 2


def waves(budget: int) -> Iterator[range]:
    """Trials that are proposed together. A larger budget has the same waves, and then more."""
    start = 0
    while start < budget:
        stop = start + max(WAVE, start // 2)
        yield range(start, min(stop, budget))
        start = stop


def stops_for(tasks: int) -> list[int]:
    """After a fifth and after half of the tasks. Not after the first, where nothing has been forgotten yet."""
    return sorted(stop for stop in {max(2, tasks // 5), max(2, math.ceil(tasks / 2))} if stop < tasks)


def kept_count(trials: int, stop_number: int) -> int:
    return min(trials, max(FEWEST_KEPT, round(trials * KEPT[stop_number])))


def promise(accuracies: Sequence[float], task: int, tasks: int) -> float:
    """What a trial is ranked by, from its accuracy on each task so far.

    Their mean flatters a trial that forgets, since the newest task counts for far more than it will at the end. So that
    task gets only its final weight, unless this would flatter a trial that has stopped learning.
    """
    mean = final_accuracy([accuracies])
    if task == tasks or len(accuracies) != task:  # domains may share their held-out images
        return mean
    *earlier, newest = accuracies
    return min(mean, (fmean(earlier) * (tasks - 1) + newest) / tasks)


def ranked(numbers: Iterable[int], trials: Sequence[TrialRecord]) -> list[int]:
    """Those that have not diverged: the furthest first, and of those the most promising, and of those the earliest."""
    sound = sorted(number for number in numbers if not trials[number].diverged)
    return sorted(sound, key=lambda number: (-len(trials[number].accuracies), -trials[number].promise))


def planned_tasks(budget: int, tasks: int, stops: Sequence[int]) -> int:
    """The most tasks that a search trains in all, unless finalists diverge."""
    total, going, reached = 0, budget, 0
    for stop_number, stop in enumerate(stops):
        total += min(budget, going + bool(stop_number)) * (stop - reached)
        going, reached = kept_count(going, stop_number), stop
    return total + min(budget, going + bool(stops)) * (tasks - reached)
