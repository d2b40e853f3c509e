"""The tables of one section."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from cl_sweeps.errors import SettingError
from cl_sweeps.report import statistics
from cl_sweeps.report.formats import Cell, Figures, Link, Table, number, spread, written
from cl_sweeps.report.groups import Condition, Section, group_by, make_sections, shared_label
from cl_sweeps.report.pairs import baseline_pairs, default_pairs
from cl_sweeps.report.records import Record
from cl_sweeps.store.labels import assignment
from cl_sweeps.store.summary import COLUMNS


@dataclass(frozen=True)
class Options:
    baseline: str | None = None
    only: str | None = None
    sample: bool = False
    validation: bool = False
    older: bool = False

    @property
    def deviation(self) -> str:
        return f"{'sample' if self.sample else 'population'} deviation"

    def sections(self, records: list[Record]) -> list[Section]:
        sections = make_sections(records, self.only, validation=self.validation, older=self.older)
        finished = [condition for section in sections for condition in section.finished]
        if self.baseline is not None and not any(condition.matches(self.baseline) for condition in finished):
            examples = "; ".join(condition.label for condition in finished[:8])
            raise SettingError(f"--baseline {self.baseline} matches no finished condition. Some labels: {examples}.")
        return sections


def link(condition: Condition) -> Link:
    return Link(condition.label, condition.id)


def probe_means(record: Record) -> dict[str, float]:
    """Each diagnostic's mean from task 2 on. In task 1 most terms are absent, so it would bias that of `ce`."""
    tasks = record.probes[1:] or record.probes
    names = dict.fromkeys(name for task in tasks for name in task)
    return {name: fmean(task[name] for task in tasks if name in task) for name in names}


def step_milliseconds(record: Record) -> float:
    """Work at task boundaries is spread over the steps."""
    return 1000 * record.content["times"]["train"] / max(1, record.content["steps"])


def gaps(condition: Condition, seeds: set[int]) -> str:
    """Its seeds that have no result, among them those that only other conditions were run with."""
    states = dict.fromkeys(seeds, "not run") | {record.seed: record.status for record in condition.records}
    groups = group_by(sorted(seed for seed, state in states.items() if state != "done"), states.__getitem__)
    return "; ".join(
        f"{state}: " + (", ".join(map(str, found)) if len(found) <= 6 else f"{len(found)} seeds")
        for state, found in groups.items()
    )


class Tables:
    """Each method below is one table, named as its files are."""

    NAMES = ("results", "comparisons", "ece_comparisons", "best_lambda", "readouts", "gradients", "diagnostics", "runs")

    def __init__(self, section: Section, options: Options) -> None:
        self.section = section
        self.options = options
        self.pairs = default_pairs(section) if options.baseline is None else baseline_pairs(section, options.baseline)
        self.over_seeds = f"mean ± {options.deviation} over seeds"
        self.probes = {condition: list(map(probe_means, condition.done)) for condition in section.finished}

    def all(self) -> dict[str, Table]:
        return {name: table for name in self.NAMES if (table := getattr(self, name)()).rows}

    def spread(self, values: Iterable[float], spec: str = ".1f") -> Figures | None:
        return spread(values, sample=self.options.sample, spec=spec)

    def scores(self, condition: Condition, *path: str) -> dict[str, Cell]:
        return {title: self.spread(condition.values(*path, name).values()) for name, title in COLUMNS.items()}

    def probed(self, condition: Condition, name: str, spec: str) -> Figures | None:
        return self.spread((means[name] for means in self.probes[condition] if name in means), spec)

    def beside_test(self, values: Iterable[float]) -> Figures | None:
        """Validation accuracy, for a column of its own."""
        return self.spread(values) if self.section.split == "test" else None

    def results(self) -> Table:
        seeds = {record.seed for condition in self.section.conditions for record in condition.records}
        rows: list[dict[str, Cell]] = [
            {
                "condition": link(condition),
                "n": len(condition.done),
                **self.scores(condition),
                "validation": self.beside_test(condition.values("validation", "final_accuracy").values()),
                "seconds": self.spread(condition.values("times", "train").values()),
                "ms a step": self.spread(map(step_milliseconds, condition.done)),
                "seeds missing": gaps(condition, seeds),
            }
            for condition in self.section.conditions
        ]
        caption = (
            f"{self.section.title}. {self.section.split.capitalize()} scores after the last task, in percent, "
            f"and training time: {self.over_seeds}."
        )
        return Table("results", "Results", caption, rows)

    def compared(self, name: str, metric: str) -> Table:
        found = statistics.compare([(one.values(metric), other.values(metric)) for one, other in self.pairs])
        rows: list[dict[str, Cell]] = []
        for (one, other), difference in zip(self.pairs, found, strict=True):
            interval = None
            if difference.interval:
                low, high = difference.interval
                interval = Figures(f"{written(low, '+.1f')} to {written(high, '+.1f')}", {" low": low, " high": high})
            p = difference.adjusted
            rows.append(
                {
                    "condition": link(one),
                    "against": link(other),
                    "n": difference.seeds,
                    "gap": number(difference.mean, "+.1f"),
                    "95% interval": interval,
                    "adjusted p": None if p is None else Figures("<0.001" if p < 0.001 else f"{p:.3f}", {"": p}),
                    "verdict": difference.verdict,
                }
            )
        tests = sum(difference.p is not None for difference in found)
        caption = f"{self.section.title}. Gap in {COLUMNS[metric]}, in points, over the n seeds that both have."
        if tests:
            caption += (
                f" Paired t-tests, with p adjusted over the {tests} in this table (Benjamini-Hochberg). "
                "The intervals are not adjusted."
            )
        return Table(name, f"Paired comparisons of {COLUMNS[metric]}", caption, rows)

    def comparisons(self) -> Table:
        return self.compared("comparisons", "final_accuracy")

    def ece_comparisons(self) -> Table:
        return self.compared("ece_comparisons", "ece")

    def best_lambda(self) -> Table:
        rows: list[dict[str, Cell]] = []
        for family in self.section.families("lambda"):
            validated = all(condition.values("validation") for condition in family)
            scores = {member: member.values(*["validation"] * validated, "final_accuracy") for member in family}
            if not (seeds := set.intersection(*map(set, scores.values()))):
                continue
            best = max(family, key=lambda member: fmean(scores[member][seed] for seed in seeds))
            rows.append(
                {
                    "condition": Link(shared_label(family), best.id),
                    "tried": ", ".join(member.shown["lambda"] for member in family),
                    "best lambda": Figures(best.shown["lambda"], {"": best.settings["lambda"]}),
                    "n": len(seeds),
                    "validation": self.beside_test(scores[best][seed] for seed in seeds) if validated else None,
                    "accuracy": self.spread(best.values("final_accuracy")[seed] for seed in seeds),
                    "chosen on": "validation" if validated else "test (exploratory)",
                }
            )
        caption = f"{self.section.title}. The λ with the highest mean accuracy over the seeds that all of them have."
        if any(row["chosen on"] != "validation" for row in rows):
            caption += " A choice read off test accuracy flatters that accuracy; run with validation=0.1 to avoid it."
        return Table("best_lambda", "Best λ", caption, rows)

    def readouts(self) -> Table:
        rows: list[dict[str, Cell]] = [
            {
                "condition": link(condition),
                "readout": readout + " (reported)" * (readout == condition.results[0]["readout"]),
                "n": len(condition.done),
                **self.scores(condition, "readouts", readout),
                "NLL": self.spread(condition.values("readouts", readout, "nll").values(), ".2f"),
            }
            for condition in self.section.finished
            if len(names := condition.results[0]["readouts"]) > 1
            for readout in names
        ]
        caption = f"{self.section.title}. The same trained networks under each way of predicting: {self.over_seeds}."
        return Table("readouts", "Readouts", caption, rows)

    def gradients(self) -> Table:
        rows: list[dict[str, Cell]] = []
        for condition, runs in self.probes.items():
            for name in dict.fromkeys(name for means in runs for name in means if name.startswith("grad_norm/")):
                term = name.removeprefix("grad_norm/")
                ratios = [
                    means[name] / means["grad_norm/ce"] for means in runs if name in means and means.get("grad_norm/ce")
                ]
                if term != "ce":
                    rows.append(
                        {
                            "condition": link(condition),
                            "term": term,
                            "n": sum(name in means for means in runs),
                            "norm": self.probed(condition, name, ".3f"),
                            "norm / that of ce": self.spread(ratios, ".3f"),
                            "cosine with ce": self.probed(condition, f"grad_cosine/{term}", "+.2f"),
                        }
                    )
        caption = (
            f"{self.section.title}. Each weighted term's gradient beside that of cross-entropy (ce), on probed steps "
            f"from task 2 on: {self.over_seeds}. A ratio above 1 dominates; a negative cosine opposes."
        )
        return Table("gradients", "Gradients", caption, rows)

    def diagnostics(self) -> Table:
        rows: list[dict[str, Cell]] = []
        for condition, runs in self.probes.items():
            if names := sorted({name for means in runs for name in means if name.startswith("diagnostic/")}):
                cells = {name.removeprefix("diagnostic/"): self.probed(condition, name, ".3f") for name in names}
                rows.append({"condition": link(condition), "n": len(runs), **cells})
        caption = f"{self.section.title}. The strategies' own measures, averaged from task 2 on: {self.over_seeds}."
        return Table("diagnostics", "Diagnostics", caption, rows)

    def runs(self) -> Table:
        rows: list[dict[str, Cell]] = [
            {
                "condition": link(condition),
                "seed": record.seed,
                **{title: number(record.content.get(name), ".2f") for name, title in COLUMNS.items()},
                "seconds": number(record.content.get("times", {}).get("train")),
                "status": ": ".join(filter(None, (record.status, record.failure))),
                "folder": f"runs/{record.run.name}",
            }
            for condition in self.section.conditions
            for record in condition.records
        ]
        return Table("runs", "Runs", f"{self.section.title}. Every run, with its training time.", rows)


def split_settings(section: Section) -> tuple[list[str], dict[Condition, list[str]]]:
    """The settings that all conditions share, and each condition's others."""
    each = {
        condition: [assignment(key, value) for key, value in condition.shown.items() if key != "code"]
        for condition in section.conditions
    }
    shared = set.intersection(*map(set, each.values()))
    return (
        [setting for setting in each[section.conditions[0]] if setting in shared],
        {condition: [setting for setting in settings if setting not in shared] for condition, settings in each.items()},
    )
