"""Each condition's scores over its seeds, and what its runs were carried out with."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

from cl_sweeps.store.later_scores import completed
from cl_sweeps.store.layout import Run
from cl_sweeps.store.result import Content, Score, shown_scores

Circumstances = dict[str, list[str]]

SUMMING_NOISE = 0.005  # what the order of a sum can do to a score: under one image in 10,000
REPEATED = (
    "A score with several runs and no ± came out the same for every seed: it is one result repeated, "
    "not independent evidence."
)


def scored_result(run: Run) -> dict[str, Any]:
    """Its result, with the scores that were added since it was stored."""
    return completed(run.result(), run)


def ignore_seed(results: Sequence[Content]) -> bool:
    """Whether the seeds of a condition may be one computation repeated: it takes no steps, or ends in one place."""
    ends = [(result["accuracy_matrix"], result["nll"]) for result in results]
    return len(results) > 1 and (not any(result["steps"] for result in results) or ends.count(ends[0]) == len(ends))


def is_repeated(values: Sequence[float], results: Sequence[Content]) -> bool:
    """Whether these seeds' values are one value. Networks that were trained apart and tie by chance do not count."""
    return len(values) > 1 and max(values) - min(values) < SUMMING_NOISE and ignore_seed(results)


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

    def values(self, score: Score) -> list[float]:
        return [value for result in self.results if (value := score.of(result)) is not None]

    def repeats(self, score: Score) -> bool:
        return is_repeated(self.values(score), self.results)

    def spread(self, score: Score) -> tuple[float, float | None] | None:
        """The mean and the population deviation. None unless every finished seed has the score."""
        values = self.values(score)
        if not values or len(values) < len(self.results):
            return None
        return fmean(values), pstdev(values) if len(values) > 1 and not self.repeats(score) else None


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
