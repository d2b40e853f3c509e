"""The table that ends a sweep: mean ± population deviation over the seeds of each condition."""

from collections import defaultdict
from statistics import fmean, pstdev
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from cl_sweeps.sweep.store import Run

COLUMNS = {"final_accuracy": "accuracy", "task_il_accuracy": "task-IL", "forgetting": "forgetting", "ece": "ECE"}


def summary_rows(runs: dict[Run, str]) -> list[dict[str, Any]]:
    """One row for each condition. `runs` maps each run to the label of its condition."""
    groups = defaultdict(list)
    for run, label in runs.items():
        groups[label].append(run)
    rows = []
    for label, members in groups.items():
        results = [run.result() for run in members if run.finished]
        failed = sum(run.status() == "failed" for run in members)
        row: dict[str, Any] = {"condition": label, "planned": len(members), "finished": len(results), "failed": failed}
        scores = {title: [result[name] for result in results] for name, title in COLUMNS.items()}
        scores["validation"] = [(result["validation"] or {}).get("final_accuracy") for result in results]
        for title, values in scores.items():
            if values and None not in values:
                row |= {title: fmean(values), f"{title} deviation": pstdev(values) if len(values) > 1 else None}
        rows.append(row)
    return rows


def spread(row: dict[str, Any], title: str) -> str:
    if title not in row:
        return "-"
    deviation = row[f"{title} deviation"]
    return f"{row[title]:.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")


def closing_table(runs: dict[Run, str]) -> Table:
    rows = summary_rows(runs)
    titles = [*COLUMNS.values(), *["validation"] * any("validation" in row for row in rows)]
    table = Table(
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        caption="percent; mean ± population deviation over seeds",
        caption_justify="left",
    )
    table.add_column("condition", overflow="fold")
    for title in ("runs", *titles):
        table.add_column(title, justify="right", no_wrap=True)
    for row in rows:
        count = f"{row['finished']}/{row['planned']}" + f", {row['failed']} failed" * bool(row["failed"])
        table.add_row(Text(row["condition"]), count, *(spread(row, title) for title in titles))
    return table
