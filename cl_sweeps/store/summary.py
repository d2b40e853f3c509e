"""Each condition's scores over its seeds, for the closing table and for W&B."""

from collections import defaultdict
from statistics import fmean, pstdev
from typing import Any

from cl_sweeps.store.layout import Run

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
