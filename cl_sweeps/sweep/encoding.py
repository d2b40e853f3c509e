"""A sweep's images are encoded once, before its runs start. On a cluster, the first job to need them does it."""

import time
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from cl_sweeps.data.cache import load
from cl_sweeps.encoders.card import cached_weights
from cl_sweeps.encoders.choice import copy_weights, stored_weights
from cl_sweeps.encoders.features import Features
from cl_sweeps.store.job import Job
from cl_sweeps.sweep.console.progress import LINE_SECONDS, duration
from cl_sweeps.sweep.inputs import features_of, scenario_of


def needs(jobs: list[Job]) -> Iterator[tuple[Job, Features]]:
    """One job for each encoder and stream, with its features as the cache has them by then."""
    kinds = {
        (job.encoder.key, job.settings.precision, job.data, job.settings.stream.model_dump_json(), job.parent): job
        for job in jobs
        if job.encoder
    }
    for job in kinds.values():
        dataset = load(job.source)
        yield job, features_of(job, dataset, scenario_of(dataset, job.settings.stream, job.parent))


def count_missing(jobs: list[Job]) -> int:
    return len({(found.store.folder, key.tobytes()) for _, found in needs(jobs) for key in found.keys[found.missing]})


def store_encoders(jobs: list[Job], store: Path) -> None:
    for card in {job.encoder.weights: job.encoder for job in jobs if job.encoder}.values():
        copy_weights(cached_weights(card.weights), stored_weights(card, store))


def encode(jobs: list[Job], gpus: tuple[int, ...], threads: int, console: Console) -> None:
    for job, features in needs(jobs):
        device = f"cuda:{gpus[0]}" if job.execution.device == "cuda" else job.execution.device
        meter = Meter(features.card.name, console)
        try:
            features.encode_missing(device, threads, meter.show, meter.wait)
        finally:
            meter.close()


class Meter:
    """A bar on a terminal, and elsewhere a line now and then."""

    def __init__(self, encoder: str, console: Console) -> None:
        self.encoder = encoder
        self.console = console
        self.started = self.last_line = time.monotonic()
        self.bar = Progress(BarColumn(), TextColumn("{task.description}"), console=console, transient=True)
        self.task = self.bar.add_task("starting")

    def wait(self) -> None:
        self.console.print(f"Another command is encoding with {self.encoder}. Waiting for it.")

    def show(self, done: int, total: int) -> None:
        now = time.monotonic()
        if not done:
            self.console.print(
                f"Encoding {total:,} images with {self.encoder}, once. If stopped, it goes on from there."
            )
            self.started = self.last_line = now
            if self.console.is_terminal:
                self.bar.start()
            return
        status = f"{done:,}/{total:,} images encoded, {duration((now - self.started) * (total - done) / done)} left"
        self.bar.update(self.task, completed=done, total=total, description=status)
        if not self.console.is_terminal and now - self.last_line > LINE_SECONDS:
            self.console.print(f"[{status}]")
            self.last_line = now

    def close(self) -> None:
        if self.bar.live.is_started:
            self.bar.stop()
