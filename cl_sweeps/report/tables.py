"""The tables of one section."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean, median

from cl_sweeps.report import statistics
from cl_sweeps.report.comparable import OTHER_IMAGES, all_on_same_images, obstacle, scored_domains
from cl_sweeps.report.conditions import Condition, deciding_score, group_by, shared_label
from cl_sweeps.report.formats import Link, Numbers, Row, Table, number, spread, written
from cl_sweeps.report.options import Options
from cl_sweeps.report.pairs import baseline_pairs, default_pairs, unlabelled_differences
from cl_sweeps.report.records import Record
from cl_sweeps.report.sections import Section
from cl_sweeps.store.labels import assignment
from cl_sweeps.store.result import (
    ACCURACY,
    ANYTIME,
    BALANCED,
    ECE,
    FURTHER,
    INCREMENTAL,
    MIN_ACCURACY,
    ONLINE,
    STABILITY_GAP,
    VALIDATION,
    Score,
    accuracies,
    explanation,
    is_continued,
    main_scores,
    present,
    scope,
    shown_scores,
)
from cl_sweeps.store.summary import REPEATED, device_of, readouts_differ, seeds_differ_in, sides_differ_in

NLL = Score("NLL", ("nll",))
MAX_LISTED_SEEDS = 6
WEAKEST_CLASSES = 5
ON_TEST = "test (exploratory)"
COMPARED = (VALIDATION, ACCURACY, BALANCED, INCREMENTAL, ECE, ANYTIME, MIN_ACCURACY, STABILITY_GAP)


def link(condition: Condition) -> Link:
    return Link(condition.label, condition.id)


def probe_means(record: Record) -> dict[str, float]:
    """Each diagnostic's mean from task 2 on. In task 1 most terms are absent, so it would bias that of `ce`."""
    tasks = record.probes if is_continued(record.content) else record.probes[1:] or record.probes
    names = dict.fromkeys(name for task in tasks for name in task)
    return {name: fmean(task[name] for task in tasks if name in task) for name in names}


def step_milliseconds(record: Record) -> float:
    """Work at task boundaries is spread over the steps."""
    return 1000 * record.content["times"]["train"] / record.content["steps"]


def listed(seeds: list[int]) -> str:
    return ", ".join(map(str, seeds)) if len(seeds) <= MAX_LISTED_SEEDS else f"{len(seeds)} seeds"


def missing_seeds(condition: Condition, seeds: Iterable[int] = ()) -> str:
    """Its seeds that have no result, and those of `seeds` that it was not run with."""
    states = dict.fromkeys(seeds, "not run") | {record.seed: record.status for record in condition.records}
    groups = group_by(sorted(seed for seed, state in states.items() if state != "done"), states.__getitem__)
    return "; ".join(f"{state}: {listed(found)}" for state, found in groups.items())


def by_domain(condition: Condition) -> dict[str, list[float]]:
    """Each test domain's final accuracies."""
    found = defaultdict(list)
    for result in condition.results:
        for name, accuracy in zip(condition.domain_names(result), result["accuracy_matrix"][-1], strict=True):
            found[name].append(accuracy)
    return found


def difference_cells(difference: statistics.Difference) -> Row:
    interval = adjusted = None
    if difference.interval:
        low, high = difference.interval
        interval = Numbers(f"{written(low, '+.1f')} to {written(high, '+.1f')}", {" low": low, " high": high})
    if (p := difference.adjusted) is not None:
        adjusted = Numbers("<0.001" if p < 0.001 else f"{p:.3f}", {"": p})
    return {
        "n": difference.seeds,
        "gap": number(difference.mean, "+.1f"),
        "95% interval": interval,
        "adjusted p": adjusted,
        "verdict": difference.verdict,
    }


class Tables:
    """Each of NAMES is a method that makes one table, and the name of that table's files."""

    NAMES = (
        "results",
        "validation_comparisons",
        "comparisons",
        "balanced_comparisons",
        "incremental_comparisons",
        "ece_comparisons",
        "online",
        "anytime_comparisons",
        "min_accuracy_comparisons",
        "stability_gap_comparisons",
        "domains",
        "classes",
        "not_comparable",
        "not_compared",
        "best_lambda",
        "readouts",
        "gradients",
        "diagnostics",
        "runs",
        "other_code",
    )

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
        self.probes = {condition: list(map(probe_means, condition.done)) for condition in section.finished}

    def all(self) -> dict[str, Table]:
        return {name: table for name in self.NAMES if (table := getattr(self, name)()).rows}

    def table(self, name: str, title: str, rows: list[Row], *sentences: str) -> Table:
        return Table(name, title, " ".join([f"{self.section.title}.", *filter(None, sentences)]), rows)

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

    def probed(self, condition: Condition, name: str, spec: str) -> Numbers | None:
        return self.seed_spread(condition, (means[name] for means in self.probes[condition] if name in means), spec)

    def results(self) -> Table:
        seeds = {record.seed for condition in self.section.conditions for record in condition.records}
        scores = [*self.main_scores, *present(FURTHER, self.section.results)]
        name_devices = len(set(map(device_of, self.section.results))) > 1
        rows: list[Row] = [
            {
                "condition": link(condition),
                "n": len(condition.done),
                **self.cells(condition, scores),
                "scored on": scored_domains(condition) if condition.done and not self.same_images else None,
                "readout": self.readout(condition),
                "seconds": self.spread(condition.values("times", "train").values()),
                "ms a step": self.spread(step_milliseconds(one) for one in condition.done if one.content["steps"]),
                "device": " and ".join(sorted(set(map(device_of, condition.results)))) if name_devices else None,
                "seeds missing": missing_seeds(condition, seeds),
                "seeds differ in": seeds_differ_in(condition.circumstances),
            }
            for condition in self.section.conditions
        ]
        caption = (
            f"{self.section.split.capitalize()} scores after the last task, in percent, "
            f"and training time: {self.over_seeds}."
        )
        return self.table("results", "Results", rows, caption, explanation(scores), *self.notes(scores))

    def compared(self, name: str, score: Score, words: str) -> Table:
        pairs = [pair for pair, found in self.obstacles.get(score, {}).items() if not found]
        found = statistics.compare([(one.scores(score), other.scores(score)) for one, other in pairs])
        repeating = {side for pair in pairs for side in pair if side.repeats(side.scores(score).values())}
        for pair, difference in zip(pairs, found, strict=True):
            difference.repeated = repeating.issuperset(pair)
        rows: list[Row] = [
            {
                "condition": link(one),
                "against": link(other),
                **difference_cells(difference),
                "readout": self.readout(one),
                "against readout": self.readout(other),
                "settings differ in": unlabelled_differences(one, other),
                "seeds missing": missing_seeds(one),
                "against seeds missing": missing_seeds(other),
                "runs differ in": sides_differ_in(one.circumstances, other.circumstances),
            }
            for (one, other), difference in zip(pairs, found, strict=True)
        ]
        caption = f"Gap in {words}, in points, over the n seeds that both have."
        if tests := sum(difference.p is not None for difference in set(found)):
            caption += (
                f" Paired t-tests, with p adjusted over the {tests} in this table (Benjamini-Hochberg). "
                "The intervals are not adjusted."
            )
            if tests < sum(difference.p is not None for difference in found):
                caption += " Rows with the same scores count as one test."
        if repeating:
            caption += (
                " A condition whose seeds all gave one score counts as a fixed number: "
                "only the other side's seeds are evidence, and two such conditions get no test."
            )
        if any(record.status == "failed" for pair in pairs for side in pair for record in side.records):
            caption += " A gap leaves out the seeds that failed, which flatters the side that they failed on."
        if any(one.settings["addon"] != "none" for one, _ in pairs):
            caption += " In a row with an add-on, lambda is the add-on's weight, and the method keeps its own."
        return self.table(name, f"Paired comparisons of {words}", rows, caption)

    def validation_comparisons(self) -> Table:
        return self.compared("validation_comparisons", VALIDATION, "validation accuracy")

    def comparisons(self) -> Table:
        words = "test accuracy" if VALIDATION in self.scores else "accuracy"
        return self.compared("comparisons", ACCURACY, words)

    def balanced_comparisons(self) -> Table:
        return self.compared("balanced_comparisons", BALANCED, "balanced accuracy")

    def incremental_comparisons(self) -> Table:
        words = "average incremental accuracy"
        return self.compared("incremental_comparisons", INCREMENTAL, words)

    def ece_comparisons(self) -> Table:
        return self.compared("ece_comparisons", ECE, "ECE")

    def online(self) -> Table:
        rows: list[Row] = [
            {
                "condition": link(condition),
                "n": len(curves),
                "eval_steps": condition.settings["eval_steps"],
                "images scored": max(sum(curve["images"]) for curve in curves),
                **self.cells(condition, [ACCURACY, *ONLINE]),
            }
            for condition in self.section.finished
            if (curves := condition.values("curve").values())
        ]
        caption = (
            f"{self.section.split.capitalize()} scores in percent, and the gap in points: {self.over_seeds}. "
            "“Anytime” is the mean accuracy over the evaluations; “min-ACC” each earlier task's lowest since it was "
            "learned; “WC-ACC” the same with the last task's final accuracy; “stability gap” the earlier tasks' "
            "deepest fall during a new task."
        )
        if len({(row["eval_steps"], row["images scored"]) for row in rows}) > 1:
            caption += " Rows that differ in eval_steps or images are not comparable: more evaluations find lower lows."
        if any("split into tasks" in self.obstacles.get(score, {}).values() for score in ONLINE):
            caption += " Rows that differ in their split into tasks are not comparable."
        return self.table("online", "Evaluation during training", rows, caption, *self.notes(ONLINE))

    def anytime_comparisons(self) -> Table:
        return self.compared("anytime_comparisons", ANYTIME, "anytime accuracy")

    def min_accuracy_comparisons(self) -> Table:
        return self.compared("min_accuracy_comparisons", MIN_ACCURACY, "min-ACC")

    def stability_gap_comparisons(self) -> Table:
        return self.compared("stability_gap_comparisons", STABILITY_GAP, "the depth of the stability gap")

    def domains(self) -> Table:
        rows: list[Row] = [
            {
                "condition": link(condition),
                "n": len(condition.done),
                **{f"on {name}": self.seed_spread(condition, values) for name, values in by_domain(condition).items()},
            }
            for condition in self.section.finished
            if condition.values("test_domains")
        ]
        caption = f"Final {self.section.split} accuracy on each domain, in percent: {self.over_seeds}."
        return self.table("domains", "Domains", rows, caption, *self.notes([ACCURACY]))

    def classes(self) -> Table:
        rows: list[Row] = []
        for condition in self.section.finished:
            if means := condition.class_means:
                weakest = sorted(means, key=means.__getitem__)[:WEAKEST_CLASSES]
                rows.append(
                    {
                        "condition": link(condition),
                        "n": len(condition.values("class_accuracies")),
                        "classes": len(means),
                        **self.cells(condition, [BALANCED]),
                        "lowest": number(min(means.values())),
                        "median": number(median(means.values())),
                        "highest": number(max(means.values())),
                        "weakest": ", ".join(f"{name} ({means[name]:.0f})" for name in weakest),
                    }
                )
        caption = (
            f"Each class's final {self.section.split} accuracy, in percent, averaged over seeds. "
            f"“Balanced” is the mean over the classes: {self.over_seeds}."
        )
        return self.table("classes", "Classes", rows, caption, *self.notes([BALANCED]))

    def not_comparable(self) -> Table:
        left_out = defaultdict(list)
        for score, obstacles in self.obstacles.items():
            for pair, found in obstacles.items():
                if found:
                    left_out[(*pair, found)].append(score.title)
        rows: list[Row] = [
            {"condition": link(one), "against": link(other), "differ in": found, "not compared in": ", ".join(titles)}
            for (one, other, found), titles in left_out.items()
        ]
        caption = "These scores do not measure the same thing on both sides, so the pairs get no gap and no test."
        return self.table("not_comparable", "Not comparable", rows, caption)

    def not_compared(self) -> Table:
        finished, baseline = self.section.finished, self.options.baseline
        paired = {condition for pair in self.pairs for condition in pair}
        rows: list[Row] = [
            {"condition": link(condition), "n": len(condition.done)}
            for condition in finished
            if len(finished) > 1 and condition not in paired and not (baseline and condition.matches(baseline))
        ]
        caption = (
            "These are in no comparison, since no reference was run with their settings. "
            "Run one, or give --baseline the label of a single condition."
        )
        return self.table("not_compared", "Not compared", rows, caption)

    def best_lambda(self) -> Table:
        families = self.section.families("lambda", unfinished=True)
        rows = [self.best_of(family) for family in families if any(member.done for member in family)]
        caption = "The λ with the highest mean accuracy over the seeds that all of them have."
        if any(row["chosen on"] == ON_TEST for row in rows):
            caption += " A choice read off test accuracy flatters that accuracy; run with validation=0.1 to avoid it."
        return self.table("best_lambda", "Best λ", rows, caption)

    def best_of(self, family: list[Condition]) -> Row:
        finished = [member for member in family if member.done]
        basis = deciding_score(finished)
        scores = {member: member.scores(basis) for member in finished}
        seeds = set.intersection(*map(set, scores.values()))
        best, chosen, chosen_on = finished[0], None, "no seed in common"
        if seeds:
            best = max(finished, key=lambda member: fmean(scores[member][seed] for seed in seeds))
            chosen = Numbers(best.shown["lambda"], {"": best.settings["lambda"]})
            chosen_on = "validation" if basis == VALIDATION or self.section.split == "validation" else ON_TEST
        missing = {member.shown["lambda"]: missing_seeds(member) for member in family}
        return {
            "condition": Link(shared_label(family), best.id),
            "tried": ", ".join(member.shown["lambda"] for member in family),
            "best lambda": chosen,
            "n": len(seeds),
            **{
                score.title: self.seed_spread(
                    best, (value for seed, value in best.scores(score).items() if seed in seeds)
                )
                for score in self.accuracies
            },
            "chosen on": chosen_on,
            "readout": self.readout(best),
            "seeds missing": "; ".join(f"lambda={weight} ({seeds})" for weight, seeds in missing.items() if seeds),
        }

    def readouts(self) -> Table:
        rows: list[Row] = [
            {
                "condition": link(condition),
                "readout": f"{readout} (reported)" if readout == condition.results[0]["readout"] else readout,
                "n": len(condition.done),
                **self.cells(condition, (score.under(readout) for score in self.main_scores)),
                "NLL": self.seed_spread(condition, condition.scores(NLL.under(readout)).values(), ".2f"),
            }
            for condition in self.section.finished
            if len(names := condition.results[0]["readouts"]) > 1
            for readout in names
        ]
        caption = f"The same trained networks under each way of predicting: {self.over_seeds}."
        return self.table(
            "readouts", "Readouts", rows, caption, explanation(self.scores), *self.notes(self.main_scores)
        )

    def gradients(self) -> Table:
        rows: list[Row] = []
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
            "Each weighted term's gradient beside that of cross-entropy (ce), on probed steps "
            f"from task 2 on: {self.over_seeds}. A ratio above 1 dominates; a negative cosine opposes."
        )
        return self.table("gradients", "Gradients", rows, caption)

    def diagnostics(self) -> Table:
        rows: list[Row] = []
        for condition, runs in self.probes.items():
            if names := sorted({name for means in runs for name in means if name.startswith("diagnostic/")}):
                cells = {name.removeprefix("diagnostic/"): self.probed(condition, name, ".3f") for name in names}
                rows.append({"condition": link(condition), "n": len(runs), **cells})
        caption = f"The strategies' own measures, averaged from task 2 on: {self.over_seeds}."
        return self.table("diagnostics", "Diagnostics", rows, caption)

    def runs(self) -> Table:
        rows: list[Row] = [
            {
                "condition": link(condition),
                "seed": record.seed,
                **{score.title: number(score.of(record.content), ".2f") for score in self.scores},
                "readout": self.readout(condition),
                "seconds": number(record.content.get("times", {}).get("train")),
                "device": device_of(record.content) if record.status == "done" else None,
                "status": ": ".join(filter(None, (record.status, record.failure))),
                "folder": f"runs/{record.run.name}",
            }
            for condition in self.section.conditions
            for record in condition.records
        ]
        return self.table("runs", "Runs", rows, "Every run, with its training time.")

    def other_code(self) -> Table:
        rows: list[Row] = [
            {
                "condition": condition.label,
                "seeds": listed([record.seed for record in condition.records]),
                "reason": reason,
                "folders": f"runs/{condition.records[0].run.name.rpartition('-')[0]}-*",
            }
            for condition, reason in self.section.apart.items()
        ]
        caption = "No table, figure or test uses these runs. With --older, a report of its own does."
        return self.table("other_code", "Runs of other code", rows, caption)


def split_settings(section: Section) -> tuple[list[str], dict[Condition, list[str]]]:
    """The settings that all conditions share, and each condition's others."""
    each = {
        condition: [assignment(key, value) for key, value in condition.shown.items() if key != "code"]
        for condition in section.conditions
    }
    first, *others = each.values()
    shared = set(first).intersection(*others)
    return (
        [setting for setting in first if setting in shared],
        {condition: [setting for setting in settings if setting not in shared] for condition, settings in each.items()},
    )
