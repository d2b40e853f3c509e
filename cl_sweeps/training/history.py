"""A run's rows of numbers, on their way to its history, its listener and its logger."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger

from cl_sweeps.training.learner import Learner
from cl_sweeps.training.loggers import make_logger
from cl_sweeps.training.progress import Progress

Listener = Callable[[dict[str, float], float], None]  # a history row, and the share of the run that is done


class History:
    def __init__(self, learner: Learner, progress: Progress, listener: Listener) -> None:
        self.learner = learner
        self.progress = progress
        self.listener = listener
        self.logger: Logger | None = None

    def start_logger(self, setting: str | dict[str, Any], run_folder: Path) -> None:
        self.logger = make_logger(setting, run_folder)
        self.logger.log_hyperparams(self.learner.settings.plain())
        for row in self.progress.history:
            self.send_to_logger(row)

    def record(self, values: dict[str, float], epochs_done: float, *, with_logged: bool = True) -> dict[str, float]:
        """Add a row. With `with_logged`, it gets all that strategies and callbacks have logged since the last such."""
        learner = self.learner
        row = {"step": self.progress.steps, "task": learner.task.number, "epoch": epochs_done, **values}
        if with_logged:
            for name, value in learner.logged.take().items():
                row[f"logged/{name}" if name in row else name] = value
        self.progress.history.append(row)
        self.send_to_logger(row)
        earlier = learner.scenario.earlier
        tasks_done = learner.task.number - 1 - earlier + epochs_done / learner.settings.epochs
        self.listener(row, tasks_done / (len(learner.scenario.tasks) - earlier))
        return row

    def send_to_logger(self, row: dict[str, float]) -> None:
        if self.logger is not None:
            self.logger.log_metrics({name: value for name, value in row.items() if name != "step"}, int(row["step"]))
