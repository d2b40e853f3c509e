"""Each condition's scores over its seeds, and what its runs were carried out with."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any
from zipfile import BadZipFile

import numpy as np

from cl_sweeps import metrics
from cl_sweeps.store.layout import Run
from cl_sweeps.store.result import ALL_IMAGES, BALANCED, Content, Score, shown_scores

Circumstances = dict[str, list[str]]


def scored_result(run: Run) -> dict[str, Any]:
    """Its result. Release 0.1.0 stored no scores by class, so those come from its logits, if they are there."""
    result = run.result()
    if "test_counts" not in result:
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(run.logits) as arrays:
            validation = result["validation"] and with_class_scores(
                result["validation"], arrays, "validation_", result["readout"]
            )
            return with_class_scores(result, arrays, "", result["readout"]) | {"validation": validation}
    return result


def with_class_scores(split: dict[str, Any], arrays: Any, prefix: str, reported: str) -> dict[str, Any]:
    labels = arrays[f"{prefix}labels"]
    counts = np.bincount(labels).tolist()
    if len(set(counts)) == 1:  # then the logits need not be read
        return split | {"test_counts": counts, "balanced_accuracy": split["seen_accuracy"]}
    classes = [slice(0, len(counts))]
    added = {}
    for readout in split["readouts"]:
        logits = arrays[f"{prefix}logits" if readout == reported else f"{prefix}logits_{readout}"]
        scores = metrics.score(logits, labels, classes, classes)
        added[readout] = {name: scores[name] for name in (*ALL_IMAGES.path, *BALANCED.path)}
    readouts = {readout: scores | added[readout] for readout, scores in split["readouts"].items()}
    return split | added[reported] | {"test_counts": counts, "readouts": readouts}


def device_of(result: Content) -> str:
    hardware = result["hardware"]
    return f"CPU ({hardware['cpu']})" if hardware["device"] == "cpu" else hardware["device"]


def circumstances(results: Iterable[Content]) -> Circumstances:
    """The devices, precisions and library versions of these runs: what changes rounding and little else."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    for result in results:
        used = {"device": device_of(result), "precision": result["settings"]["precision"], **result["versions"]}
        for name, value in used.items():
            if name != "cl_sweeps":  # whose code counts by its revisions
                found[name].add(value)
    return {name: sorted(values) for name, values in found.items()}


def seeds_differ_in(found: Circumstances) -> str:
    """As in "torch: 2.10.0 and 2.11.0"; empty if the seeds were all run alike."""
    return "; ".join(f"{name}: {' and '.join(values)}" for name, values in found.items() if len(values) > 1)


def sides_differ_in(one: Circumstances, other: Circumstances) -> str:
    """The same for the two sides of a comparison."""
    return "; ".join(
        f"{name}: {' and '.join(values)} against {' and '.join(other[name])}"
        for name, values in one.items()
        if other.get(name, values) != values
    )


@dataclass
class Summary:
    """One condition of a sweep."""

    label: str
    planned: int
    failed: int
    results: list[dict[str, Any]]

    def spread(self, score: Score) -> tuple[float, float | None] | None:
        """The mean and the population deviation. None unless every finished seed has the score."""
        values = [value for result in self.results if (value := score.of(result)) is not None]
        if not values or len(values) < len(self.results):
            return None
        return fmean(values), pstdev(values) if len(values) > 1 else None


def summarise(runs: dict[Run, str]) -> list[Summary]:
    """`runs` maps each run to the label of its condition."""
    groups = defaultdict(list)
    for run, label in runs.items():
        groups[label].append(run)
    return [
        Summary(
            label,
            planned=len(members),
            failed=sum(run.status() == "failed" for run in members),
            results=[scored_result(run) for run in members if run.finished],
        )
        for label, members in groups.items()
    ]


def readouts_differ(results: Sequence[Content]) -> bool:
    return len({result["readout"] for result in results}) > 1


def summary_rows(runs: dict[Run, str]) -> list[dict[str, Any]]:
    """The closing table as numbers, for W&B."""
    summaries = summarise(runs)
    results = [result for summary in summaries for result in summary.results]
    scores, name_readouts = shown_scores(results), readouts_differ(results)
    rows = []
    for summary in summaries:
        row: dict[str, Any] = {
            "condition": summary.label,
            "planned": summary.planned,
            "finished": len(summary.results),
            "failed": summary.failed,
        }
        for score in scores:
            if spread := summary.spread(score):
                row[score.title], row[f"{score.title} deviation"] = spread
        if name_readouts and summary.results:
            row["readout"] = summary.results[0]["readout"]
        rows.append(row)
    return rows
