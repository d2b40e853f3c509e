"""What the page's scripts read: the files to download, and each condition's settings and runs."""

import base64
import gzip
import json
import math
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.figures.axes import row_tasks
from cl_sweeps.report.losses import Losses
from cl_sweeps.report.records import Record
from cl_sweeps.report.sections import Section
from cl_sweeps.store.labels import assignment


def packed(content: bytes) -> str:
    """The browser unpacks it only when it is asked for."""
    return base64.b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()


def rounded(value: float) -> float | None:
    return float(f"{value:.3g}") if math.isfinite(value) else None


def loss_data(losses: Losses) -> dict[str, Any]:
    curves = losses.means.T.tolist()
    return {
        "tasks": losses.tasks.tolist(),
        "steps": losses.steps.tolist(),
        "terms": [[term, list(map(rounded, curve))] for term, curve in zip(losses.terms, curves, strict=True)],
    }


def run_data(record: Record) -> dict[str, Any]:
    data: dict[str, Any] = {"seed": str(record.seed), "status": record.status}
    if record.losses:
        data["losses"] = loss_data(record.losses)
    if record.status == "done":
        data["tasks"] = list(row_tasks(record.content))
        data["accuracies"] = [round(fmean(row), 2) for row in record.content["accuracy_matrix"]]
    return data


def page_data(sections: Iterable[Section], files: Mapping[str, bytes]) -> dict[str, Any]:
    """Conditions share most settings, so each is written once, and a condition lists the places of its own."""
    places: dict[str, int] = {}

    def settings(condition: Condition, names: Iterable[str]) -> list[int]:
        words = (assignment(name, condition.shown[name]) for name in names if name in condition.shown)
        return [places.setdefault(word, len(places)) for word in words]

    conditions = {
        condition.id: {
            "title": condition.title,
            "label": condition.label,
            "method": condition.method,
            "section": section.title,
            "split": section.split,
            "settings": settings(condition, (name for name in condition.shown if name != "code")),
            "named": settings(condition, [*condition.keys, *condition.tuned]),
            "runs": packed(json.dumps(list(map(run_data, condition.records)), separators=(",", ":")).encode()),
        }
        for section in sections
        for condition in section.conditions
    }
    # A PNG is in the page already, as the figure itself.
    downloads = {name: packed(content) for name, content in files.items() if not name.endswith(".png")}
    return {"settings": list(places), "conditions": conditions, "files": downloads}
