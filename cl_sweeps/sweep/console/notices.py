"""What a sweep tells its user before it starts."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from cl_sweeps.data.images import Dataset
from cl_sweeps.data.readers.names import some
from cl_sweeps.data.scenarios.scenario import make_scenario
from cl_sweeps.encoders.card import Card
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Settings, validated
from cl_sweeps.store.job import Job, canonical
from cl_sweeps.store.layout import Run, Store
from cl_sweeps.store.parent import Parent
from cl_sweeps.sweep.jobs import JobList

SHOWN_CLASSES = 12


def on_inputs(listed: JobList) -> Iterator[str]:
    yield from data_lines(listed)
    yield from dict.fromkeys(domain_lines(listed))
    yield from dict.fromkeys(parent_line(job, listed.dataset(job.source)) for job in listed.jobs if job.parent)
    yield from dict.fromkeys(encoder_line(job.encoder, job.settings) for job in listed.jobs if job.encoder)
    for name, methods in listed.ignored.items():
        yield f"{name} has no effect on {', '.join(methods)}."


def on_runs(listed: JobList, todo: list[Job], store: Store, *, force: bool) -> Iterator[str]:
    for cause, count in earlier_results(todo, store).items():
        yield f"Finished before with other {cause}: {count} of these runs. Those results are kept, but not used."
    if not force:
        yield from unwatched(listed.jobs, store)
    if moved := sum(continues_elsewhere(job, store.run(job.name)) for job in todo if not force):
        yield (
            f"Resuming on another device or thread count: {moved} of these runs. "
            "Their rounding will differ from an unbroken run's."
        )
    repeats = f" ({listed.repeats} duplicates left out)" if listed.repeats else ""
    where = ", ".join(sorted({f"{job.execution.device} in {job.settings.precision}" for job in todo}))
    counts = f"Runs: {len(listed.jobs)}{repeats}. Done: {len(listed.jobs) - len(todo)}. To train: {len(todo)}"
    yield f"{counts}, on {where}." if todo else f"{counts}."


def data_lines(listed: JobList) -> Iterator[str]:
    """What was read, so that a wrong reading of the user's data shows before anything is trained on it."""
    examples = {(job.settings.benchmark, job.settings.scale, job.data): job for job in listed.jobs}
    for (benchmark, scale, _), job in examples.items():
        dataset = listed.dataset(job.source)
        shortened = "" if scale == "full" else f", shortened to scale={scale}"
        if job.parent is None:
            count = len(dataset.labels)
            yield f"Benchmark {benchmark} ({count:,} images{shortened}): {listed.descriptions[benchmark]}."
        if job.source.path is not None:
            counts = np.bincount(dataset.labels, minlength=len(dataset.classes))
            classes = [f"{name} ({count:,})" for name, count in zip(dataset.classes, counts, strict=True)]
            more = f", and {len(classes) - SHOWN_CLASSES:,} more" if len(classes) > SHOWN_CLASSES else ""
            splits = ", ".join(f"{count:,} {split}" for split, count in job.data_summary.counts.items() if count)
            shape = "×".join(map(str, job.data_summary.shape)) or "their own sizes"
            yield f"{job.data_summary.file}: {splits} images of {shape}."
            yield f"{len(classes):,} classes: {', '.join(classes[:SHOWN_CLASSES])}{more}."
        yield from dataset.notes


def domain_lines(listed: JobList) -> Iterator[str]:
    """The domains that were read from the user's data, as each stream uses them."""
    jobs = [job for job in listed.jobs if job.source.scenario == "domains"]
    for job in {(job.data, job.settings.stream.model_dump_json()): job for job in jobs}.values():
        dataset = listed.dataset(job.source)
        scenario = make_scenario(dataset, job.settings.stream.model_copy(update={"joint": False}))
        tasks = zip(scenario.domains or (), scenario.tasks, strict=True)
        test_sets = zip(scenario.test_domains or (), scenario.tasks[-1].test_sets, strict=True)
        trained = some((f"{name} ({len(task.train):,})" for name, task in tasks), SHOWN_CLASSES)
        tested = some((f"{name} ({len(part.images['test']):,})" for name, part in test_sets), SHOWN_CLASSES)
        yield f"Domains trained on: {trained}."
        if scenario.paired and not dataset.test_count:
            yield f"The data has no test split, so data.test_share of each class is held out: {tested}."
        else:
            yield f"Domains tested: {tested}."


def parent_line(job: Job, dataset: Dataset) -> str:
    known = set(Parent.at(str(job.parent)).earlier.classes)
    new = [name for name in dataset.classes if name not in known]
    again = [name for name in dataset.classes if name in known]
    return (
        f"Continuing {job.settings.start_from}, which has {len(known):,} classes. "
        f"New: {some(new, SHOWN_CLASSES) or 'none'}. Known: {some(again, SHOWN_CLASSES) or 'none'}. "
        "The scores are for the test images of this data alone."
    )


def encoder_line(card: Card, settings: Settings) -> str:
    name = card.name if card.name == card.architecture else f"{card.name} (as {card.architecture})"
    scaled = f"scaled to {card.resize}" + ("" if card.resize == card.size else f", centre of {card.size}")
    normalised = "normalised" if any(card.mean) or set(card.std) != {1} else "not normalised"
    return f"Encoder {name}: {card.width:,} features. preprocess={settings.preprocess}: {scaled}, {normalised}."


def unwatched(jobs: list[Job], store: Store) -> Iterator[str]:
    """These settings name no run, so a finished run may lack the rows that they ask for."""
    for name in ("eval_every", "diagnostics_every", "logger"):
        asking = [(store.run(job.name), value) for job in jobs if (value := getattr(job.execution, name))]
        done = [(run.peek("run").get("execution", {}), value) for run, value in asking if run.finished]
        if count := sum(execution.get(name) != value for execution, value in done):
            yield f"{name} has no effect on {count} runs that were finished without it. force=true trains them again."


def started_with(run: Run) -> dict[str, Any]:
    """How a partial run has been carried out so far; empty for any other run."""
    return run.peek("run").get("execution", {}) if run.checkpoint.exists() else {}


def continues_elsewhere(job: Job, run: Run) -> bool:
    before = started_with(run)
    return bool(before) and (before["device"], before["threads"]) != (job.execution.device, job.execution.threads)


def earlier_results(todo: list[Job], store: Store) -> dict[str, int]:
    """How many of the jobs have a result for the same settings, by what has changed since."""

    def key(settings: dict[str, Any]) -> str:
        return json.dumps(
            canonical(settings | dict.fromkeys(("precision", "drop_last", "even_batches"))), sort_keys=True
        )

    wanted = {key(job.settings.plain()): job for job in todo}
    found: dict[str, set[str]] = {}
    for run in store.namesakes(todo):
        with suppress(SettingError, OSError):
            earlier = run.planned()
            before = validated(Settings, earlier["settings"])
            if run.finished and (job := wanted.get(key(before.plain()))):
                names = (earlier["data_summary"] or job.data_summary.model_dump())["class_names"]
                differences = {
                    "code": earlier["code"] != job.code,
                    "data": (earlier["data"], names) != (job.data, job.data_summary.class_names),
                    "pretrained weights": earlier["pretrained"] != job.pretrained,
                    "precision": before.precision != job.settings.precision,
                    "benchmark.drop_last or even_batches": (before.drop_last, before.even_batches)
                    != (job.settings.drop_last, job.settings.even_batches),
                }
                if cause := " and ".join(name for name, differs in differences.items() if differs):
                    found.setdefault(cause, set()).add(job.name)
    return {cause: len(names) for cause, names in sorted(found.items())}
