"""What a contest shows, in words: its leader, the gaps to the runner-up and to the baseline, and their significance."""

from collections.abc import Iterator, Mapping

from cl_sweeps.report.budgets import stand_ins, tuning_sentences
from cl_sweeps.report.conditions import BASELINES, Condition, deciding_score, group_by
from cl_sweeps.report.contests import Contest, is_mixed, qualified
from cl_sweeps.report.formats import Table
from cl_sweeps.report.names import benchmark_name
from cl_sweeps.report.options import Options
from cl_sweeps.report.pairs import base_methods, bases_among, references_among
from cl_sweeps.report.ranking import Ranking
from cl_sweeps.report.statistics import ALPHA, Difference
from cl_sweeps.report.tables.source import link, missing_seeds
from cl_sweeps.report.wording import counted, joined, no_buffer, own_training
from cl_sweeps.store.result import ACCURACY, ROUNDING, VALIDATION

SIGNIFICANT = ("higher", "lower")
UNTESTED = {
    "identical": "the same on every seed",
    "one result each": "not tested, since each gave one result whatever the seed",
    "no spread to test": "not tested, since every seed gave the same gap",
    "too few seeds": "not tested, since that takes two seeds or more",
}


def points(gap: float) -> str:
    return "under 0.1 points" if abs(gap) < 0.05 else f"{abs(gap):.1f} points"


def significance(gap: Difference) -> str:
    if not gap.seeds:
        return "not tested, since they share no seed"
    if gap.adjusted is None:
        return UNTESTED[gap.verdict]
    # Near the threshold, fewer digits could put p on its wrong side.
    p = "p < 0.001" if gap.adjusted < 0.001 else f"p = {gap.adjusted:.{4 if abs(gap.adjusted - ALPHA) < 0.001 else 3}f}"
    return f"{'significant' if gap.verdict in SIGNIFICANT else 'not significant'} ({p})"


class Conclusion:
    def __init__(self, contest: Contest, options: Options, tables: Mapping[str, Table]) -> None:
        """`tables` are those of its section."""
        self.contest = contest
        self.options = options
        # A search has spent the validation images on its choice, so its winner is judged on the test images.
        tuned = any(one.tuning for one in contest.finished)
        self.score = ACCURACY if tuned else deciding_score(contest.finished)
        self.split = "validation" if self.score == VALIDATION else contest.section.split
        self.comparisons = tables.get("validation_comparisons" if self.score == VALIDATION else "comparisons")
        self.ranking = Ranking(contest.finished, self.score, contest.section.split)
        mixed = is_mixed(contest.entrants)
        self.titles = {one: contest.title(one, say_tuned=mixed) for one in contest.entrants}

    def paragraph(self) -> str:
        contest = self.contest
        place = [benchmark_name(contest.section.benchmark, self.options.choices.names)]
        place += qualified(contest.words, [contest])
        if contest.buffer:
            place.append(f"buffer {contest.buffer}")
        return f"{', '.join(place)}: {' '.join(filter(None, [*self.standing(), *self.caveats()]))}"

    def result(self, one: Condition) -> str:
        seeds = counted(len(self.ranking.scores[one]), "seed")
        return f"{self.ranking.means[one]:.1f}% {self.split} accuracy over {seeds}"

    def standing(self) -> Iterator[str]:
        order = self.ranking.order
        if self.ranking.obstacle:
            yield f"There is no leader, since the conditions differ in their {self.ranking.obstacle}."
        elif self.ranking.reversals:
            yield from self.no_leader()
        elif len(order) == 1:
            yield f"{self.titles[order[0]]} has {self.result(order[0])}, and no rival at these settings."
        elif order:
            yield from self.lead()
        if bounds := [one for one in self.ranking.means if one.is_upper_bound]:
            results = joined(f"{self.titles[one]} has {self.result(one)}" for one in bounds)
            yield f"Trained on all tasks at once, and so not ranked, {results}."

    def no_leader(self) -> Iterator[str]:
        best = self.ranking.by_mean[0]
        behind = joined(
            f"{points(gap.mean or 0)} behind {self.titles[one]} on the {counted(gap.seeds, 'seed')} that both have"
            for one, gap in self.ranking.reversals.items()
        )
        yield f"There is no leader among the {len(self.ranking.by_mean)} compared, since their seeds differ."
        yield f"{self.titles[best]} has the highest mean, {self.result(best)}, but is {behind}."
        yield "Run the same seeds for all."

    def lead(self) -> Iterator[str]:
        means, order = self.ranking.means, self.ranking.order
        leader, *others = order
        tied = [one for one in order if means[leader] - means[one] <= ROUNDING]
        behind = order[len(tied) :]
        if len(tied) > 1:
            yield f"{joined(self.titles[one] for one in tied)} tie for the lead among the {len(order)} compared."
            yield f"{self.titles[leader]} has {self.result(leader)}."
        else:
            yield f"{self.titles[leader]} leads the {len(order)} compared, with {self.result(leader)}."
        baseline = self.baseline(leader, others)
        if behind:
            role = "the runner-up" if len(tied) == 1 else "the next"
            yield self.gap(behind[0], f"{role} and its baseline" if behind[0] is baseline else role)
        if baseline is None:
            yield self.without_baseline(leader)
        elif baseline not in behind[:1]:
            yield self.gap(baseline, "its baseline")
        stated = dict.fromkeys(one for one in (*behind[:1], baseline) if one)
        tested = [one for one in stated if self.ranking.gaps[one].adjusted is not None]
        if tested and len(order) > 2:
            yield f"Each p is corrected for picking the leader among {len(order)}."
        yield from map(self.dissent, tested)
        untested = [one for one in others if self.ranking.is_untested(one) and one not in stated]
        for reason, found in group_by(untested, lambda one: significance(self.ranking.gaps[one])).items():
            yield f"Its gap to {joined(self.titles[one] for one in found)} is {reason}."

    def dissent(self, other: Condition) -> str:
        """A sentence if the table of comparisons has this pair too, with another verdict."""
        pair = {link(self.ranking.order[0]), link(other)}
        for row in self.comparisons.rows if self.comparisons else []:
            if row["condition"] in pair and row["against"] in pair:
                significant = row["verdict"] in SIGNIFICANT
                if significant != (self.ranking.gaps[other].verdict in SIGNIFICANT):
                    return (
                        f"The table of comparisons corrects for other tests, and there the gap to {self.titles[other]} "
                        f"is {'significant' if significant else 'not significant'}."
                    )
        return ""

    def baseline(self, leader: Condition, others: list[Condition]) -> Condition | None:
        """Of several that are equally near, the strongest: `others` are in their order."""
        if self.options.baseline is not None:
            found = [] if self.is_baseline(leader) else [one for one in others if self.is_baseline(one)]
        elif leader.settings["addon"] != "none":
            found = [one for one in others if one.method == leader.settings["method"]]
            found = bases_among(leader, found) or found
        else:
            methods = base_methods(leader, [one.method for one in others])
            found = [one for one in others if one.method in methods[:1]]
        return next(iter(references_among(leader, found) or found), None)

    def is_baseline(self, one: Condition) -> bool:
        return one.method in BASELINES if self.options.baseline is None else one.matches(self.options.baseline)

    def without_baseline(self, leader: Condition) -> str:
        if self.is_baseline(leader):
            return f"{self.titles[leader]} is itself a baseline."
        return "Its baseline has no run at these settings."

    def gap(self, other: Condition, role: str) -> str:
        """The gap is over the seeds that both have, or if there are none, between the means."""
        ranking, leader = self.ranking, self.ranking.order[0]
        gap = ranking.gaps[other]
        size = ranking.means[leader] - ranking.means[other] if gap.mean is None else gap.mean
        place = "level with" if abs(size) <= ROUNDING else f"{points(size)} ahead of"
        start = f"It is {place} {role}, {self.titles[other]}"
        if gap.seeds and ranking.scores[leader].keys() != ranking.scores[other].keys():
            start += f", on the {counted(gap.seeds, 'seed')} that both have"
        return f"{start}: {significance(gap)}."

    def caveats(self) -> Iterator[str]:
        contest, order = self.contest, self.ranking.by_mean
        if len(order) > 1 or any(one.tuning for one in order) or stand_ins(order):
            yield from tuning_sentences({one: self.titles[one] for one in contest.finished})
        if self.split == "test" and order and sum(one.method == order[0].method for one in order) > 1:
            yield "Picking one of a method's settings by test accuracy flatters it."
        entries = [(contest, one, self.titles[one]) for one in contest.finished]
        if len(order) > 1:
            yield no_buffer(entries)
        yield own_training(entries)
        yield from self.missing()

    def missing(self) -> Iterator[str]:
        entrants = self.contest.entrants
        if missing := [f"{self.titles[one]} ({seeds})" for one in entrants if (seeds := missing_seeds(one))]:
            yield f"Seeds have no result for {joined(missing)}."
        if any(one.has_failed_seeds for one in self.contest.finished):
            yield "A mean that leaves out failed seeds is flattered."
