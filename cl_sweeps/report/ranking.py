"""The conditions of one contest in the order of one score, and the leader's gap to each of the others."""

from statistics import fmean

from cl_sweeps.report import statistics
from cl_sweeps.report.comparable import obstacle
from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.scores import LOWER, SCORES
from cl_sweeps.store.result import Score


class Ranking:
    """An upper bound has a mean, but no place. If the scores measure different things, none has a place."""

    def __init__(self, conditions: list[Condition], score: Score, split: str) -> None:
        self.sign = -1 if SCORES[score].direction == LOWER else 1
        self.scores = {one: found for one in conditions if (found := one.scores(score))}
        self.means = {one: fmean(found.values()) for one, found in self.scores.items()}
        rivals = [one for one in self.means if not one.is_upper_bound]
        # Rounding keeps equal means in the order of the table, however their sums were taken.
        order = sorted(rivals, key=lambda one: -self.sign * round(self.means[one], 9))
        self.obstacle = next(filter(None, (obstacle(order[0], other, score, split) for other in order[1:])), "")
        self.order = [] if self.obstacle else order
        self.gaps: dict[Condition, statistics.Difference] = {}
        if self.order:
            leader, *others = self.order
            gaps = statistics.against_rivals(self.scores[leader], [self.scores[other] for other in others])
            self.gaps = dict(zip(others, gaps, strict=True))
            for other, gap in self.gaps.items():
                gap.repeated = all(side.repeats(self.scores[side].values()) for side in (leader, other))

    @property
    def tested(self) -> bool:
        return any(gap.adjusted is not None for gap in self.gaps.values())

    def is_worse(self, one: Condition) -> bool:
        """Whether it is significantly worse than the leader."""
        return one in self.gaps and self.gaps[one].verdict == ("higher" if self.sign > 0 else "lower")
