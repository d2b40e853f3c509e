"""Tables of what was measured inside the steps."""

from statistics import fmean

from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.formats import ColumnNote, Numbers, Row, Table
from cl_sweeps.report.records import Record
from cl_sweeps.report.tables.source import Source, link
from cl_sweeps.store.result import is_continued


def probe_means(record: Record) -> dict[str, float]:
    """Each diagnostic's mean from task 2 on. In task 1 most terms are absent, so it would bias that of `ce`."""
    tasks = record.probes if is_continued(record.content) else record.probes[1:] or record.probes
    names = dict.fromkeys(name for task in tasks for name in task)
    return {name: fmean(task[name] for task in tasks if name in task) for name in names}


def probes(source: Source) -> dict[Condition, list[dict[str, float]]]:
    return {condition: list(map(probe_means, condition.done)) for condition in source.section.finished}


def probed(source: Source, condition: Condition, runs: list[dict[str, float]], name: str, spec: str) -> Numbers | None:
    return source.seed_spread(condition, (means[name] for means in runs if name in means), spec)


def gradients(source: Source) -> Table:
    rows: list[Row] = []
    for condition, runs in probes(source).items():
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
                        "norm": probed(source, condition, runs, name, ".3f"),
                        "norm / that of ce": source.spread(ratios, ".3f"),
                        "cosine with ce": probed(source, condition, runs, f"grad_cosine/{term}", "+.2f"),
                    }
                )
    caption = (
        "Each weighted term's gradient beside that of cross-entropy (ce), on probed steps "
        f"from task 2 on: {source.over_seeds}."
    )
    notes = (
        ColumnNote("norm / that of ce", "A term whose ratio is above 1 dominates ce."),
        ColumnNote("cosine with ce", "A term whose cosine is negative opposes ce."),
    )
    return source.table("gradients", "Gradients", rows, caption, *notes)


def diagnostics(source: Source) -> Table:
    rows: list[Row] = []
    for condition, runs in probes(source).items():
        if names := sorted({name for means in runs for name in means if name.startswith("diagnostic/")}):
            cells = {name.removeprefix("diagnostic/"): probed(source, condition, runs, name, ".3f") for name in names}
            rows.append({"condition": link(condition), "n": len(runs), **cells})
    caption = f"The strategies' own measures, averaged from task 2 on: {source.over_seeds}."
    return source.table("diagnostics", "Diagnostics", rows, caption)
