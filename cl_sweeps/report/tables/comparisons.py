"""Tables of the gaps between pairs of conditions, and of what could not be compared."""

from collections import defaultdict

from cl_sweeps.report import statistics
from cl_sweeps.report.budgets import budgets
from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.formats import ColumnNote, Numbers, Row, Table, number, written
from cl_sweeps.report.pairs import unlabelled_differences
from cl_sweeps.report.tables.source import Source, link, missing_seeds
from cl_sweeps.store.labels import TUNED_EARLIER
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
)
from cl_sweeps.store.summary import sides_differ_in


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


def unequal_tuning(one: Condition, other: Condition) -> str:
    """As in "30 trials against none"."""
    ours, theirs = (words.removesuffix(",") for words in budgets([one, other]).values())
    return f"{ours} against {theirs}" if ours != theirs and (one.tuning or other.tuning) else ""


def compared(source: Source, name: str, score: Score, words: str) -> Table:
    pairs = [pair for pair, found in source.obstacles.get(score, {}).items() if not found]
    found = statistics.compare([(one.scores(score), other.scores(score)) for one, other in pairs])
    repeating = {side for pair in pairs for side in pair if side.repeats(side.scores(score).values())}
    for pair, difference in zip(pairs, found, strict=True):
        difference.repeated = repeating.issuperset(pair)
    rows: list[Row] = [
        {
            "condition": link(one),
            "against": link(other),
            **difference_cells(difference),
            "readout": source.readout(one),
            "against readout": source.readout(other),
            "tuning differs": unequal_tuning(one, other),
            "settings differ in": unlabelled_differences(one, other),
            "seeds missing": missing_seeds(one),
            "against seeds missing": missing_seeds(other),
            "runs differ in": sides_differ_in(one.circumstances, other.circumstances),
        }
        for (one, other), difference in zip(pairs, found, strict=True)
    ]
    caption = f"Gap in {words}, in points, over the seeds that both have."
    tests = sum(difference.p is not None for difference in set(found))
    if tests == 1:
        caption += " The test is a paired t-test."
    elif tests:
        caption += f" Paired t-tests, with p adjusted over the {tests} in this table (Benjamini-Hochberg)."
    if tests < sum(difference.p is not None for difference in found):
        caption += " Rows with the same scores count as one test."
    if repeating:
        caption += (
            " A condition whose seeds all gave one score counts as a fixed number: "
            "only the other side's seeds are evidence, and two such conditions get no test."
        )
    if any(side.has_failed_seeds for pair in pairs for side in pair):
        caption += " A gap leaves out the seeds that failed, which flatters the side that they failed on."
    if any(one.settings["addon"] != "none" for one, _ in pairs):
        caption += " In a row with an add-on, lambda is the add-on's weight, and the method keeps its own."
    intervals = ColumnNote("95% interval", "The intervals are not adjusted." if tests > 1 else "")
    return source.table(name, f"Paired comparisons of {words}", rows, caption, intervals)


def validation_comparisons(source: Source) -> Table:
    return compared(source, "validation_comparisons", VALIDATION, "validation accuracy")


def comparisons(source: Source) -> Table:
    words = "test accuracy" if VALIDATION in source.scores else "accuracy"
    return compared(source, "comparisons", ACCURACY, words)


def balanced_comparisons(source: Source) -> Table:
    return compared(source, "balanced_comparisons", BALANCED, "balanced accuracy")


def incremental_comparisons(source: Source) -> Table:
    words = "average incremental accuracy"
    return compared(source, "incremental_comparisons", INCREMENTAL, words)


def ece_comparisons(source: Source) -> Table:
    return compared(source, "ece_comparisons", ECE, "ECE")


def anytime_comparisons(source: Source) -> Table:
    return compared(source, "anytime_comparisons", ANYTIME, "anytime accuracy")


def min_accuracy_comparisons(source: Source) -> Table:
    return compared(source, "min_accuracy_comparisons", MIN_ACCURACY, "min-ACC")


def stability_gap_comparisons(source: Source) -> Table:
    return compared(source, "stability_gap_comparisons", STABILITY_GAP, "the depth of the stability gap")


def not_comparable(source: Source) -> Table:
    left_out = defaultdict(list)
    for score, obstacles in source.obstacles.items():
        for pair, found in obstacles.items():
            if found:
                left_out[(*pair, found)].append(score.title)
    rows: list[Row] = [
        {"condition": link(one), "against": link(other), "differ in": found, "not compared in": ", ".join(titles)}
        for (one, other, found), titles in left_out.items()
    ]
    caption = "These scores do not measure the same thing on both sides, so the pairs get no gap and no test."
    return source.table("not_comparable", "Not comparable", rows, caption)


def not_compared(source: Source) -> Table:
    finished = [condition for condition in source.section.finished if condition.tuning != TUNED_EARLIER]
    baseline = source.options.baseline
    paired = {condition for pair in source.pairs for condition in pair}
    rows: list[Row] = [
        {"condition": link(condition), "n": len(condition.done)}
        for condition in finished
        if len(finished) > 1 and condition not in paired and not (baseline and condition.matches(baseline))
    ]
    caption = (
        "These are in no comparison, since no reference was run with their settings. "
        "Run one, or give --baseline the label of a single condition."
    )
    return source.table("not_compared", "Not compared", rows, caption)
