"""Tables of each condition's scores over its seeds."""

from collections import defaultdict
from statistics import median

from cl_sweeps.report.comparable import scored_domains
from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.formats import ColumnNote, Row, Table, number
from cl_sweeps.report.records import Record
from cl_sweeps.report.scores import NLL
from cl_sweeps.report.tables.source import Source, link, missing_seeds
from cl_sweeps.store.result import (
    ACCURACY,
    ANYTIME,
    BALANCED,
    FURTHER,
    MIN_ACCURACY,
    ONLINE,
    STABILITY_GAP,
    WORST_CASE,
    Score,
    explanation,
    present,
)
from cl_sweeps.store.summary import device_of, seeds_differ_in

WEAKEST_CLASSES = 5
TIME_NOTES = (
    ColumnNote("seconds", "“Seconds” is a run's training time."),
    ColumnNote("ms a step", "“Ms a step” includes the work between tasks."),
)
ONLINE_NOTES = (
    ColumnNote(ANYTIME.title, "“Anytime” is the mean accuracy over the evaluations."),
    ColumnNote(
        MIN_ACCURACY.title, "“Min-ACC” is the mean of each earlier task's lowest accuracy since it was learned."
    ),
    ColumnNote(WORST_CASE.title, "“WC-ACC” is that mean with the last task's final accuracy counted in."),
    ColumnNote(STABILITY_GAP.title, "“Stability gap” is the earlier tasks' deepest fall during a new task, in points."),
)


def score_notes(scores: list[Score]) -> list[ColumnNote]:
    return [ColumnNote(score.title, explanation([score])) for score in scores]


def step_milliseconds(record: Record) -> float:
    """Work at task boundaries is spread over the steps."""
    return 1000 * record.content["times"]["train"] / record.content["steps"]


def results(source: Source) -> Table:
    seeds = {record.seed for condition in source.section.conditions for record in condition.records}
    scores = [*source.main_scores, *present(FURTHER, source.section.results)]
    name_devices = len(set(map(device_of, source.section.results))) > 1
    rows: list[Row] = [
        {
            "condition": link(condition),
            "n": len(condition.done),
            **source.cells(condition, scores),
            "scored on": scored_domains(condition) if condition.done and not source.same_images else None,
            "readout": source.readout(condition),
            "seconds": source.spread(condition.values("times", "train").values()),
            "ms a step": source.spread(step_milliseconds(one) for one in condition.done if one.content["steps"]),
            "device": " and ".join(sorted(set(map(device_of, condition.results)))) if name_devices else None,
            "seeds missing": missing_seeds(condition, seeds),
            "seeds differ in": seeds_differ_in(condition.circumstances),
        }
        for condition in source.section.conditions
    ]
    caption = f"{source.section.split.capitalize()} scores after the last task, in percent: {source.over_seeds}."
    return source.table("results", "Results", rows, caption, *score_notes(scores), *TIME_NOTES, *source.notes(scores))


def online(source: Source) -> Table:
    rows: list[Row] = [
        {
            "condition": link(condition),
            "n": len(curves),
            "eval_steps": condition.settings["eval_steps"],
            "images scored": max(sum(curve["images"]) for curve in curves),
            **source.cells(condition, [ACCURACY, *ONLINE]),
        }
        for condition in source.section.finished
        if (curves := condition.values("curve").values())
    ]
    caption = f"{source.section.split.capitalize()} scores, in percent: {source.over_seeds}."
    if len({(row["eval_steps"], row["images scored"]) for row in rows}) > 1:
        caption += " Rows that differ in eval_steps or images are not comparable: more evaluations find lower lows."
    if any("split into tasks" in source.obstacles.get(score, {}).values() for score in ONLINE):
        caption += " Rows that differ in their split into tasks are not comparable."
    return source.table("online", "Evaluation during training", rows, caption, *ONLINE_NOTES, *source.notes(ONLINE))


def by_domain(condition: Condition) -> dict[str, list[float]]:
    """Each test domain's final accuracies."""
    found = defaultdict(list)
    for result in condition.results:
        for name, accuracy in zip(condition.domain_names(result), result["accuracy_matrix"][-1], strict=True):
            found[name].append(accuracy)
    return found


def domains(source: Source) -> Table:
    rows: list[Row] = [
        {
            "condition": link(condition),
            "n": len(condition.done),
            **{f"on {name}": source.seed_spread(condition, values) for name, values in by_domain(condition).items()},
        }
        for condition in source.section.finished
        if condition.values("test_domains")
    ]
    caption = f"Final {source.section.split} accuracy on each domain, in percent: {source.over_seeds}."
    return source.table("domains", "Domains", rows, caption, *source.notes([ACCURACY]))


def classes(source: Source) -> Table:
    rows: list[Row] = []
    for condition in source.section.finished:
        if means := condition.class_means:
            weakest = sorted(means, key=means.__getitem__)[:WEAKEST_CLASSES]
            rows.append(
                {
                    "condition": link(condition),
                    "n": len(condition.values("class_accuracies")),
                    "classes": len(means),
                    **source.cells(condition, [BALANCED]),
                    "lowest": number(min(means.values())),
                    "median": number(median(means.values())),
                    "highest": number(max(means.values())),
                    "weakest": ", ".join(f"{name} ({means[name]:.0f})" for name in weakest),
                }
            )
    caption = f"Each class's final {source.section.split} accuracy, in percent, averaged over seeds."
    balanced = ColumnNote(BALANCED.title, f"“Balanced” is the mean over the classes: {source.over_seeds}.")
    return source.table("classes", "Classes", rows, caption, balanced, *source.notes([BALANCED]))


def readouts(source: Source) -> Table:
    rows: list[Row] = [
        {
            "condition": link(condition),
            "readout": f"{readout} (reported)" if readout == condition.results[0]["readout"] else readout,
            "n": len(condition.done),
            **source.cells(condition, (score.under(readout) for score in source.main_scores)),
            "NLL": source.seed_spread(condition, condition.scores(NLL.under(readout)).values(), ".2f"),
        }
        for condition in source.section.finished
        if len(names := condition.results[0]["readouts"]) > 1
        for readout in names
    ]
    caption = f"The same trained networks under each way of predicting: {source.over_seeds}."
    return source.table(
        "readouts", "Readouts", rows, caption, *score_notes(source.scores), *source.notes(source.main_scores)
    )
