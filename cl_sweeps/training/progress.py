"""Where a run is, and what it has measured so far."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Progress:
    task: int = 0  # finished tasks, with those of the run that this one continues
    epoch: int = 0  # finished epochs of the next task
    position: int = 0  # finished steps of the next epoch
    steps: int = 0
    train_seconds: float = 0.0
    eval_seconds: float = 0.0
    resumes: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    scores: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # split, then task, then readout
    diagnostics: list[dict[str, float]] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    # By split, each evaluation under `eval_steps`: its "step" and "task", the "accuracies" and "sizes" of the held-out
    # sets, whether it is a "regular" one at a multiple of `eval_steps`, and whether it is at the task's "end"
    curves: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    # By split: the "untrained" network's accuracy on each domain, and from the second on, that just "before" its task
    transfer: dict[str, dict[str, list[float]]] = field(default_factory=dict)


class Stopwatch:
    """Shares a run's time between training and evaluation."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.started = time.perf_counter()

    def lap(self) -> float:
        before, self.started = self.started, time.perf_counter()
        return self.started - before

    def count_training(self) -> None:
        self.progress.train_seconds += self.lap()

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        self.count_training()
        yield
        self.progress.eval_seconds += self.lap()
