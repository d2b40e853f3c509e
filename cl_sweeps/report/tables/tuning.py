"""Tables of the settings that were tried, and of those that were chosen."""

from statistics import fmean
from typing import Any

from cl_sweeps.report.budgets import WHO_WENT_ON, is_exhausted, stopped_a_trial, validation_images
from cl_sweeps.report.conditions import Condition, deciding_score, shared_label
from cl_sweeps.report.formats import Cell, Link, Numbers, Row, Table, number
from cl_sweeps.report.tables.source import Source, link, listed, missing_seeds
from cl_sweeps.store.labels import assignment, show
from cl_sweeps.store.result import VALIDATION
from cl_sweeps.store.searches import Dimension, SearchRecord

ON_TEST = "test (exploratory)"


def searches(source: Source) -> dict[Condition, SearchRecord]:
    """By their winners, those that had something to tune."""
    return {one: one.search for one in source.section.conditions if one.search and one.tuned}


def range_of(dimension: Dimension) -> str:
    if dimension.choices is not None:
        return " or ".join(map(show, dimension.choices))
    return f"{show(dimension.low)} to {show(dimension.high)}{' (log)' if dimension.log else ''}"


def winners(source: Source) -> Table:
    rows: list[Row] = []
    for condition, search in searches(source).items():
        winner = search.trials[search.winner or 0]
        values = " ".join(assignment(name, show(value)) for name, value in winner.values.items())
        rows.append(
            {
                "condition": link(condition),
                "settings": values if search.winner else f"{values} (the preset)".strip(),
                "trials": len(search.trials),
                "ended early": f"{search.budget} were allowed, but the space had no more"
                if is_exhausted(search)
                else "",
                "winner's validation": number(winner.accuracy_after(search.tasks)),
                "preset's validation": number(search.trials[0].accuracy_after(search.tasks)),
                "ranges": "; ".join(assignment(name, range_of(one)) for name, one in search.space.items()),
                "search seeds": listed(search.seeds),
                "validation images": validation_images(search),
                "stops": f"after task {listed(search.stops)}" if search.stops else "none",
            }
        )
    caption = (
        "What each search chose, by final accuracy on the validation images, in percent. "
        "The winner's score is the highest of many, so it overstates the gain: the test scores do not."
    )
    return source.table("winners", "Tuned settings", rows, caption)


def outcome(search: SearchRecord, place: int) -> str:
    trial = search.trials[place]
    if place == search.winner:
        return "winner"
    if trial.diverged:
        return "diverged"
    return "finished" if len(trial.accuracies) == search.tasks else f"stopped after task {len(trial.accuracies)}"


def value_cell(value: Any) -> Cell:
    return Numbers(show(value), {"": value}) if type(value) in (int, float) else show(value)


def trials(source: Source) -> Table:
    found = searches(source)
    names = dict.fromkeys(name for search in found.values() for name in search.space)
    tasks = sorted({task for search in found.values() for task in (*search.stops, search.tasks)})
    rows: list[Row] = [
        {
            "condition": link(condition),
            "trial": place,
            **{name: value_cell(trial.values[name]) if name in trial.values else None for name in names},
            **{f"after task {task}": number(trial.accuracy_after(task)) for task in tasks},
            "steps": trial.steps,
            "outcome": outcome(search, place),
        }
        for condition, search in found.items()
        for place, trial in enumerate(search.trials)
    ]
    caption = (
        "Every trial, with its accuracy on the validation images, in percent. Trial 0 is the preset. "
        "Only accuracies after the same task can be compared."
    )
    stopped = any(map(stopped_a_trial, found.values()))
    return source.table("trials", "Trials", rows, caption, WHO_WENT_ON if stopped else "")


def best_lambda(source: Source) -> Table:
    families = source.section.families("lambda", unfinished=True)
    rows = [best_of(source, family) for family in families if any(member.done for member in family)]
    caption = "The λ with the highest mean accuracy over the seeds that all of them have."
    if any(row["chosen on"] == ON_TEST for row in rows):
        caption += " A choice read off test accuracy flatters that accuracy; run with validation=0.1 to avoid it."
    return source.table("best_lambda", "Best λ", rows, caption)


def best_of(source: Source, family: list[Condition]) -> Row:
    finished = [member for member in family if member.done]
    basis = deciding_score(finished)
    scores = {member: member.scores(basis) for member in finished}
    seeds = set.intersection(*map(set, scores.values()))
    best, chosen, chosen_on = finished[0], None, "no seed in common"
    if seeds:
        best = max(finished, key=lambda member: fmean(scores[member][seed] for seed in seeds))
        chosen = Numbers(best.shown["lambda"], {"": best.settings["lambda"]})
        chosen_on = "validation" if basis == VALIDATION or source.section.split == "validation" else ON_TEST
    missing = {member.shown["lambda"]: missing_seeds(member) for member in family}
    return {
        "condition": Link(shared_label(family), best.id),
        "tried": ", ".join(member.shown["lambda"] for member in family),
        "best lambda": chosen,
        "n": len(seeds),
        **{
            score.title: source.seed_spread(
                best, (value for seed, value in best.scores(score).items() if seed in seeds)
            )
            for score in source.accuracies
        },
        "chosen on": chosen_on,
        "readout": source.readout(best),
        "seeds missing": "; ".join(f"lambda={weight} ({seeds})" for weight, seeds in missing.items() if seeds),
    }
