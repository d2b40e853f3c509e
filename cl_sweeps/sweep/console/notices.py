"""What a sweep tells its user before it starts."""

import json
from collections.abc import Iterator
from typing import Any

from cl_sweeps.store.job import Job, canonical
from cl_sweeps.store.layout import Run, Store
from cl_sweeps.sweep.jobs import JobList


def opening(listed: JobList, todo: list[Job], store: Store, *, force: bool) -> Iterator[str]:
    for (benchmark, scale, data), description in listed.descriptions.items():
        shortened = "" if scale == "full" else f", shortened to scale={scale}"
        yield f"Benchmark {benchmark} ({len(listed.datasets[data].labels):,} images{shortened}): {description}."
    for name, methods in listed.ignored.items():
        yield f"{name} has no effect on {', '.join(methods)}."
    for cause, count in earlier_results(todo, store).items():
        yield f"Finished before with other {cause}: {count} of these runs. Those results are kept, but not used."
    if moved := sum(continues_elsewhere(job, store.run(job.name)) for job in todo if not force):
        yield (
            f"Resuming on another device or thread count: {moved} of these runs. "
            "Their rounding will differ from an unbroken run's."
        )
    repeats = f" ({listed.repeats} more would repeat these)" if listed.repeats else ""
    where = ", ".join(sorted({f"{job.execution.device} in {job.settings.precision}" for job in todo}))
    counts = f"Runs: {len(listed.jobs)}{repeats}. Done: {len(listed.jobs) - len(todo)}. To train: {len(todo)}"
    yield f"{counts}, on {where}." if todo else f"{counts}."


def started_with(run: Run) -> dict[str, Any]:
    """How a partial run has been carried out so far; empty for any other run."""
    return run.peek("run").get("execution", {}) if run.checkpoint.exists() else {}


def continues_elsewhere(job: Job, run: Run) -> bool:
    before = started_with(run)
    return bool(before) and (before["device"], before["threads"]) != (job.execution.device, job.execution.threads)


def earlier_results(todo: list[Job], store: Store) -> dict[str, int]:
    """How many of the jobs have a result for the same settings, by what has changed since."""

    def key(settings: dict[str, Any]) -> str:
        return json.dumps(canonical(settings | {"precision": None}), sort_keys=True)

    def outline(name: str) -> tuple[str, ...]:
        return tuple(name.rsplit("-", 2)[::2])  # all but the digest

    wanted = {key(job.settings.plain()): job for job in todo}
    outlines = {outline(job.name) for job in todo}
    found: dict[str, set[str]] = {}
    for run in map(Run, store.root.glob("runs/*") if todo else ()):
        earlier = run.peek("run") if outline(run.name) in outlines and run.finished else {}
        if job := wanted.get(key(earlier.get("settings", {}))):
            differences = {
                "code": earlier["code"] != job.code,
                "data": earlier["data"] != job.data,
                "precision": earlier["settings"]["precision"] != job.settings.precision,
            }
            if cause := " and ".join(name for name, differs in differences.items() if differs):
                found.setdefault(cause, set()).add(job.name)
    return {cause: len(names) for cause, names in sorted(found.items())}
