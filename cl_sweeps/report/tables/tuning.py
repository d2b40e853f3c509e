"""Tables of the settings that were tried, and of those that were chosen."""

from statistics import fmean

from cl_sweeps.report.conditions import Condition, deciding_score, shared_label
from cl_sweeps.report.formats import Link, Numbers, Row, Table
from cl_sweeps.report.tables.source import Source, missing_seeds
from cl_sweeps.store.result import VALIDATION

ON_TEST = "test (exploratory)"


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
