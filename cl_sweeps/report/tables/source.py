"""What the tables of one section are made from, and the cells and captions that several of them share."""

from collections.abc import Iterable

from cl_sweeps.report.comparable import OTHER_IMAGES, all_on_same_images, obstacle
from cl_sweeps.report.conditions import Condition, group_by
from cl_sweeps.report.formats import Link, Numbers, Row, Sentence, Table, spread
from cl_sweeps.report.options import Options
from cl_sweeps.report.pairs import baseline_pairs, default_pairs
from cl_sweeps.report.sections import Section
from cl_sweeps.store.result import (
    ACCURACY,
    ANYTIME,
    BALANCED,
    ECE,
    INCREMENTAL,
    MIN_ACCURACY,
    STABILITY_GAP,
    VALIDATION,
    Score,
    accuracies,
    main_scores,
    scope,
    shown_scores,
)
from cl_sweeps.store.summary import REPEATED, readouts_differ

MAX_LISTED_SEEDS = 6
COMPARED = (VALIDATION, ACCURACY, BALANCED, INCREMENTAL, ECE, ANYTIME, MIN_ACCURACY, STABILITY_GAP)


def link(condition: Condition) -> Link:
    return Link(condition.label, condition.id)


def listed(seeds: list[int]) -> str:
    return ", ".join(map(str, seeds)) if len(seeds) <= MAX_LISTED_SEEDS else f"{len(seeds)} seeds"


def missing_seeds(condition: Condition, seeds: Iterable[int] = ()) -> str:
    """Its seeds that have no result, and those of `seeds` that it was not run with."""
    states = dict.fromkeys(seeds, "not run") | {record.seed: record.status for record in condition.records}
    groups = group_by(sorted(seed for seed, state in states.items() if state != "done"), states.__getitem__)
    return "; ".join(f"{state}: {listed(found)}" for state, found in groups.items())


class Source:
    def __init__(self, section: Section, options: Options) -> None:
        self.section = section
        self.options = options
        self.pairs = default_pairs(section) if options.baseline is None else baseline_pairs(section, options.baseline)
        self.scores = shown_scores(section.results)
        self.main_scores = main_scores(section.results)
        self.accuracies = accuracies(section.results)
        self.name_readouts = readouts_differ(section.results)
        self.same_images = all_on_same_images(section.finished, section.split)
        self.obstacles = {  # for each score, the pairs that have it
            score: {
                (one, other): obstacle(one, other, score, section.split)
                for one, other in self.pairs
                if one.scores(score) and other.scores(score)
            }
            for score in COMPARED
            if score in self.scores
        }
        self.over_seeds = f"mean ± {options.deviation} over seeds"

    def table(self, name: str, title: str, rows: list[Row], *sentences: Sentence) -> Table:
        return Table(name, title, [f"{self.section.title}.", *sentences], rows)

    def spread(self, values: Iterable[float], spec: str = ".1f") -> Numbers | None:
        return spread(values, sample=self.options.sample, spec=spec)

    def seed_spread(self, condition: Condition, values: Iterable[float], spec: str = ".1f") -> Numbers | None:
        """One value that every seed repeated has no deviation."""
        found = list(values)
        return self.spread(found[:1] if condition.repeats(found) else found, spec)

    def cells(self, condition: Condition, scores: Iterable[Score]) -> Row:
        return {score.title: self.seed_spread(condition, condition.scores(score).values()) for score in scores}

    def notes(self, scores: Iterable[Score]) -> list[str]:
        """For the caption of a table of these scores."""
        repeated = any(one.repeats(one.scores(score).values()) for score in scores for one in self.section.finished)
        images = "" if self.same_images else OTHER_IMAGES
        return [scope(self.section.results), images, REPEATED if repeated else ""]

    def readout(self, condition: Condition) -> str | None:
        """For a column that is filled only where the rows differ in it."""
        return condition.settings["readout"] if self.name_readouts else None
