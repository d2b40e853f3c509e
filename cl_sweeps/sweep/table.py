"""The table that ends a sweep: mean ± population deviation over the seeds of each condition."""

from collections import defaultdict
from statistics import fmean, pstdev
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from cl_sweeps.sweep.store import Run

COLUMNS = {"final_accuracy": "accuracy", "task_il_accuracy": "task-IL", "forgetting": "forgetting", "ece": "ECE"}


def spread(values: list[Any]) -> str:
    if not values or None in values:
        return "-"
    return f"{fmean(values):.1f} ± {pstdev(values):.1f}" if len(values) > 1 else f"{values[0]:.1f}"


def closing_table(runs: dict[Run, str]) -> Table:
    """`runs` maps each run to the label of its condition."""
    groups = defaultdict(list)
    for run, label in runs.items():
        groups[label].append(run)
    results = {run: run.result() for run in runs if run.finished}
    validated = any(result["validation"] for result in results.values())
    table = Table(
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        caption="percent; mean ± population deviation over seeds",
        caption_justify="left",
    )
    table.add_column("condition", overflow="fold")
    for title in ("runs", *COLUMNS.values(), *["validation"] * validated):
        table.add_column(title, justify="right", no_wrap=True)
    for label, members in groups.items():
        found = [results[run] for run in members if run in results]
        cells = [spread([result[name] for result in found]) for name in COLUMNS]
        if validated:
            cells.append(spread([(result["validation"] or {}).get("final_accuracy") for result in found]))
        failed = sum(run.status() == "failed" for run in members)
        table.add_row(Text(label), f"{len(found)}/{len(members)}" + f", {failed} failed" * bool(failed), *cells)
    return table
