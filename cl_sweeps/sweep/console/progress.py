"""Show a sweep's progress by watching its run folders, which works wherever the runs are."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from cl_sweeps.errors import SettingError
from cl_sweeps.store.layout import Run, Trial
from cl_sweeps.store.result import ACCURACY, Content, accuracies
from cl_sweeps.store.summary import scored_result

POLL_SECONDS = 0.5
LINE_SECONDS = 60  # between progress lines, where the output is not a terminal


class Output(Console):
    """Prints text as it is."""

    def __init__(self) -> None:
        width = None if sys.stdout.isatty() else 200
        super().__init__(markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)

    def on_broken_pipe(self) -> None:
        """A sweep goes on when its reader, such as `head`, has left."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def outcome(result: Content) -> str:
    """As in "61.0%", or "validation 58.2%, test 61.0%"."""
    scores = accuracies([result])
    if scores == [ACCURACY]:
        return f"{ACCURACY.of(result):.1f}%"
    words = []
    for score in scores:
        title = "test" if score == ACCURACY and result["validation"] else score.title
        if (value := score.of(result)) is not None:
            words.append(f"{title} {value:.1f}%")
    return ", ".join(words)


def trial_outcome(trial: Trial) -> str:
    scores = trial.scores()
    if len(scores.accuracies) < trial.until:
        return f"diverged: {scores.diverged}"
    return f"validation {scores.accuracies[trial.until - 1]:.1f}% after task {trial.until}"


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

    def look_at(self, run: Run) -> str | None:
        """Note the run's progress. Returns the line to print if it has ended."""
        # Other sweeps and people write in the store too. A file that makes no sense now is read again next time.
        with suppress(OSError, SettingError, KeyError, TypeError, ValueError):
            if isinstance(run, Trial) and run.finished:
                return f"{self.waiting[run]}: {trial_outcome(run)}"
            if run.finished:
                return f"done {self.waiting[run]}: {outcome(scored_result(run))}"
            if run.has("failure"):
                failure = run.read("failure")
                return f"FAILED {self.waiting[run]}: {failure['message']}\n{failure['traceback'] or ''}".rstrip()
            if run.has("progress"):
                self.shares[run] = float(run.read("progress")["share"])
        return None

    def poll(self) -> None:
        ended = []
        for run in list(self.waiting):
            if line := self.look_at(run):
                ended.append(line)
                del self.waiting[run]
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
