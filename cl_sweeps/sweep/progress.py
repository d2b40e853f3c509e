"""Show a sweep's progress by watching its run folders, which works wherever the runs are."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from cl_sweeps.sweep.store import Run

POLL_SECONDS = 0.5
LINE_SECONDS = 60  # between progress lines, where the output is not a terminal


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Monitor:
    def __init__(self, runs: dict[Run, str], console: Console) -> None:
        """`runs` are those still to train, with their labels."""
        self.waiting = dict(runs)
        self.total = len(runs)
        self.console = console
        self.shares: dict[Run, float] = {}
        self.first_seen: tuple[float, float] | None = None  # the time, and the share done, when training began
        self.last_line = time.monotonic()
        self.bar = Progress(
            BarColumn(),
            TextColumn("{task.description}"),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self.task = self.bar.add_task("starting", total=1)

    def poll(self) -> None:
        ended = []
        for run in list(self.waiting):
            if run.finished:
                ended.append(f"done {self.waiting.pop(run)}: {run.result()['final_accuracy']:.1f}%")
            elif failure := run.peek("failure"):
                details = f"\n{failure['traceback'].rstrip()}" if failure["traceback"] else ""
                ended.append(f"FAILED {self.waiting.pop(run)}: {failure['message']}{details}")
            elif progress := run.peek("progress"):
                self.shares[run] = progress["share"]
        over = self.total - len(self.waiting)
        share = (over + sum(self.shares.get(run, 0) for run in self.waiting)) / self.total
        status = f"{over}/{self.total} runs, {share:.0%}{self.time_left(share)}"
        self.bar.update(self.task, completed=share, description=status)
        if ended or (not self.console.is_terminal and time.monotonic() - self.last_line > LINE_SECONDS):
            self.last_line = time.monotonic()
            for line in ended or [""]:
                self.console.print(f"[{status}] {line}".rstrip())

    def time_left(self, share: float) -> str:
        if self.first_seen is None and share > 0:
            self.first_seen = time.monotonic(), share
        if self.first_seen is None or not self.first_seen[1] < share < 1:
            return ""
        started, start_share = self.first_seen
        return f", {duration((time.monotonic() - started) * (1 - share) / (share - start_share))} left"


@contextmanager
def watching(runs: dict[Run, str], console: Console) -> Iterator[None]:
    monitor = Monitor(runs, console)
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(POLL_SECONDS * (1 + len(monitor.waiting) // 500)):
            monitor.poll()

    thread = threading.Thread(target=watch, daemon=True)
    with monitor.bar if console.is_terminal else nullcontext():
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            monitor.poll()
