"""The conditions of one contest in the order of one score, and the leader's gap to each of the others."""

from statistics import fmean

from cl_sweeps.report import statistics
from cl_sweeps.report.comparable import obstacle
from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.scores import LOWER, SCORES
from cl_sweeps.store.result import ROUNDING, Score


class Ranking:
    """An upper bound has a mean, but no place.

    None has a place if the scores measure different things, or if the best mean is behind another on the seeds that
    both have, and so is best only by its choice of seeds.
    """

    def __init__(self, conditions: list[Condition], score: Score, split: str) -> None:
        self.sign = -1 if SCORES[score].direction == LOWER else 1
        self.scores = {one: found for one in conditions if (found := one.scores(score))}
        self.means = {one: fmean(found.values()) for one, found in self.scores.items()}
        rivals = [one for one in self.means if not one.is_upper_bound]
        # Rounding keeps equal means in the order of the table, however their sums were taken.
        self.by_mean = sorted(rivals, key=lambda one: -self.sign * round(self.means[one], 9))
        obstacles = (obstacle(self.by_mean[0], other, score, split) for other in self.by_mean[1:])
        self.obstacle = next(filter(None, obstacles), "")
        gaps = self.gaps_of_the_best() if self.by_mean and not self.obstacle else {}
        self.reversals = {one: gap for one, gap in gaps.items() if self.sign * (gap.mean or 0) < -ROUNDING}
        self.order = [] if self.obstacle or self.reversals else self.by_mean
        self.gaps = gaps if self.order else {}

    def gaps_of_the_best(self) -> dict[Condition, statistics.Difference]:
        best, *others = self.by_mean
        gaps = statistics.against_rivals(self.scores[best], [self.scores[other] for other in others])
        for other, gap in zip(others, gaps, strict=True):
            gap.repeated = all(side.repeats(self.scores[side].values()) for side in (best, other))
        return dict(zip(others, gaps, strict=True))

    @property
    def tested(self) -> bool:
        return any(gap.adjusted is not None for gap in self.gaps.values())

    def is_worse(self, one: Condition) -> bool:
        """Whether it is significantly worse than the leader."""
        return one in self.gaps and self.gaps[one].verdict == ("higher" if self.sign > 0 else "lower")

    def is_untested(self, one: Condition) -> bool:
        """Whether its scores differ from the leader's, but allow no test."""
        return one in self.gaps and self.gaps[one].adjusted is None and not self.gaps[one].identical
