"""Paired comparisons over seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from cl_sweeps.store.result import ROUNDING

ALPHA = 0.05


@dataclass(eq=False)
class Difference:
    seeds: int
    mean: float | None = None
    interval: tuple[float, float] | None = None
    p: float | None = None
    adjusted: float | None = None
    identical: bool = False
    repeated: bool = False  # on each side, every seed gave one score

    @property
    def verdict(self) -> str:
        if self.identical:
            return "identical"
        if self.repeated:
            return "one result each"
        if self.adjusted is None or self.mean is None:
            return "too few seeds" if self.seeds < 2 else "no spread to test"
        if self.adjusted >= ALPHA:
            return "not significant"
        return "higher" if self.mean > 0 else "lower"


def paired(first: Mapping[int, float], second: Mapping[int, float]) -> Difference:
    """A two-sided t-test of first − second, over the seeds that both have."""
    gaps = np.array([first[seed] - second[seed] for seed in first if seed in second])
    if not len(gaps):
        return Difference(0)
    found = Difference(len(gaps), float(gaps.mean()))
    found.identical = bool(np.abs(gaps).max() <= ROUNDING)
    # Accuracies are counts, so equal gaps happen by chance. The t-test would give them p = 0.
    if np.ptp(gaps) > 2 * ROUNDING:
        test = stats.ttest_1samp(gaps, 0)
        low, high = test.confidence_interval(1 - ALPHA)
        found.interval, found.p = (float(low), float(high)), float(test.pvalue)
    return found


def compare(pairs: Sequence[tuple[Mapping[int, float], Mapping[int, float]]]) -> list[Difference]:
    """Test each pair, and adjust the p-values together (Benjamini-Hochberg).

    Pairs with the same scores are one test. Otherwise a switched-off add-on would repeat its base's tests, and move
    every adjusted p.
    """
    keys = [frozenset((seed, one[seed], other[seed]) for seed in one if seed in other) for one, other in pairs]
    distinct = {key: paired(*pair) for key, pair in zip(keys, pairs, strict=True)}
    if tested := [difference for difference in distinct.values() if difference.p is not None]:
        adjusted = np.atleast_1d(stats.false_discovery_control([difference.p for difference in tested]))
        for difference, value in zip(tested, adjusted.tolist(), strict=True):
            difference.adjusted = value
    return [distinct[key] for key in keys]


def against_rivals(leader: Mapping[int, float], rivals: Sequence[Mapping[int, float]]) -> list[Difference]:
    """Test the one with the best mean against each of the others.

    It was picked for being ahead, as any of them could have been. So p is multiplied by their number (Bonferroni).
    """
    found = [paired(leader, rival) for rival in rivals]
    for difference in found:
        if difference.p is not None:
            difference.adjusted = min(1.0, difference.p * len(rivals))
    return found


def power_note(seeds: int) -> str:
    """What a comparison over this many seeds can and cannot show."""
    if seeds < 2:
        return "One seed gives no error bar and no test: a gap of any size may be chance. Use at least three."
    reach = stats.t.ppf(1 - ALPHA / 2, seeds - 1) / np.sqrt(seeds)
    note = (
        f"With {seeds} seeds, a gap is significant only if it is over {reach:.1f} times the sample deviation of the "
        "per-seed gaps, and more after the adjustment. “Not significant” does not mean equal: the interval says how "
        "large a gap is still plausible."
    )
    if (sweep := 2.0 ** (1 - seeds)) >= ALPHA:
        note += (
            f" The test assumes normal gaps, which {seeds} seeds cannot confirm, and one of two equal methods "
            f"wins on every seed {sweep:.0%} of the time."
        )
    return note
