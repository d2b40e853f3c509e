"""The task loop: one `Trainer.fit` per task, then evaluation and a checkpoint."""

import logging
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from cl_sweeps.errors import TrainingError
from cl_sweeps.files import is_whole
from cl_sweeps.settings import Execution
from cl_sweeps.training import checkpoint, lightning_private
from cl_sweeps.training.blocks import BlockRunner
from cl_sweeps.training.evaluation import Evaluation
from cl_sweeps.training.history import History, Listener
from cl_sweeps.training.hooks import START_HOOKS, is_lightnings
from cl_sweeps.training.inside_pass import PassStart
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.progress import Progress, Stopwatch
from cl_sweeps.training.scoring import Scoring, TrialScoring
from cl_sweeps.training.snapshots import TaskStart
from cl_sweeps.training.strategy import Term
from cl_sweeps.training.trainer import fit, refuse_early_stop

log = logging.getLogger(__name__)

NOT_CONTIGUOUS = (
    "view() was called on a tensor that is not contiguous. Images and convolutions' weights are stored channels_last: "
    "use reshape(), or for the weights set learner.network.channels_last = False in extend_network"
)


class TaskLoop(Callback):
    """Trains a learner through its scenario, from its checkpoint if there is one."""

    runner: BlockRunner  # of the current fit

    def __init__(
        self,
        learner: MethodLearner,
        execution: Execution,
        checkpoint_path: Path | None,
        listener: Listener,
        until: int | None = None,
    ) -> None:
        """The checkpoint's folder is the run's. Without one, nothing is written, by a logger either.

        With `until`, the run is a search's trial: it stops after that task, and leaves a checkpoint to go on from.
        """
        self.until = until
        self.learner = learner
        self.execution = execution
        self.path = checkpoint_path
        self.progress = Progress(task=learner.scenario.earlier)
        self.start: TaskStart | None = None  # of the task under way
        self.pass_start: PassStart | None = None  # of its only pass, if a checkpoint may be written inside that
        self.paused: dict[str, Any] | None = None  # such a checkpoint, until its pass has been planned again
        self.warned = False
        if self.path is not None and self.path.exists():
            if is_whole(self.path):
                self.progress, self.start, self.paused = checkpoint.restore(self.path, learner)
            else:
                log.warning("%s is damaged, so its run starts again.", self.path)
        self.history = History(learner, self.progress, listener)
        self.stopwatch = Stopwatch(self.progress)
        self.scoring = (Scoring if until is None else TrialScoring)(learner, self.progress, self.stopwatch)
        self.saved_at = time.perf_counter()
        self.saving_took = 0.0

    @property
    def final(self) -> dict[str, Evaluation]:
        """The latest evaluation of each split."""
        return self.scoring.latest

    def run(self) -> None:
        if self.execution.logger is not None and self.path is not None:
            self.history.start_logger(self.execution.logger, self.path.parent)
        status = "failed"
        try:
            self.run_tasks()
            status = "success"
        except RuntimeError as error:
            if self.learner.network.channels_last and str(error).startswith("view size is not compatible"):
                raise TrainingError(NOT_CONTIGUOUS) from error
            raise
        finally:
            if self.history.logger is not None:
                self.history.logger.finalize(status)

    def run_tasks(self) -> None:
        learner, progress = self.learner, self.progress
        if not progress.resumes:
            self.scoring.before_training()
        for task in learner.scenario.tasks[progress.task : self.until]:
            learner.task = task
            self.scoring.latest = {}  # only the last task's is needed
            if self.start is None:
                learner.begin_task()
                self.start = TaskStart(learner)
            if progress.epoch < learner.settings.epochs and learner.steps_per_epoch:
                self.fit(self.start.terms)
            self.start = self.pass_start = None
            learner.end_task()
            learner.refuse_schedulers()
            progress.task, progress.epoch = task.number, 0
            self.history.record(self.scoring.after_task(), learner.settings.epochs)
            if self.history.logger is not None:
                self.history.logger.save()
            if task is not learner.scenario.tasks[-1]:
                usual = min(self.execution.checkpoint_seconds, checkpoint.worth_saving_after(learner, self.saving_took))
                self.save(after=0 if task.number == self.until else usual)

    # One fit

    def fit(self, terms: dict[str, Term]) -> None:
        self.runner = BlockRunner(self.learner, self.execution, terms)
        self.learner.train_steps = self.train_steps
        try:
            fit(self.runner, self, self.progress, self.history.logger, None if self.path is None else self.path.parent)
        finally:
            del self.runner, self.learner.train_steps

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self.learner.settings.epochs == 1 and self.can_resume_inside_task():
            self.pass_start = PassStart(self.runner)
            if self.paused is not None:
                self.pass_start.go_to(self.progress, self.paused["pass"])
                checkpoint.load(self.learner, self.paused)
                self.paused = None

    def train_steps(self, steps: range) -> dict[str, torch.Tensor]:
        """Run one of Lightning's batches, with a stop wherever `eval_steps` asks for an evaluation inside it."""
        progress, every = self.progress, self.learner.settings.eval_steps
        stops = range(steps.start + every - progress.steps % every, steps.stop, every) if every else ()
        for start, stop in pairwise([steps.start, *stops, steps.stop]):
            self.runner.run(range(start, stop))
            progress.steps, progress.position = progress.steps + stop - start, stop
            if stop < steps.stop:
                self.evaluate_if_due()
        lightning_private.set_global_step(self.learner.trainer, progress.steps)
        return {"loss": self.runner.update.log[steps[-1]].sum()}

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        refuse_early_stop(trainer)
        block = self.runner.block_ending_at(batch.stop)
        if block:
            row = self.history.record(self.runner.report(block), self.epochs_done)
            trainer.callback_metrics.update({name: torch.tensor(value) for name, value in row.items()})
        if self.epochs_done < self.learner.settings.epochs:  # the task's last step is evaluated once the task has ended
            self.evaluate_if_due()
            if block and self.pass_start is not None:
                self.learner.refuse_schedulers()
                self.save(after=self.execution.checkpoint_seconds)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        learner, progress, every = self.learner, self.progress, self.execution.eval_every
        progress.epoch, progress.position = progress.epoch + 1, 0
        is_last = progress.epoch == learner.settings.epochs
        row = self.scoring.after_epoch() if every and progress.epoch % every == 0 and not is_last else {}
        if row or learner.logged.values:
            self.history.record(row, progress.epoch)
        if not is_last:
            refuse_early_stop(trainer)
            learner.refuse_schedulers()
            if self.can_resume_inside_task():
                self.save(after=self.execution.checkpoint_seconds)
        learner.seed("epoch", progress.epoch)

    @property
    def epochs_done(self) -> float:
        return self.progress.epoch + self.progress.position / self.runner.steps

    def evaluate_if_due(self) -> None:
        if self.scoring.curves.is_due():
            self.history.record(self.scoring.after_step(), self.epochs_done, with_logged=False)

    # Checkpoints

    def can_resume_inside_task(self) -> bool:
        """Not if a user's hook for the start of a fit would fire a second time."""
        return all(map(is_lightnings, self.learner.hooked(*START_HOOKS)))

    def save(self, *, after: float) -> None:
        """Write a checkpoint, if that many seconds have passed since the last."""
        started = time.perf_counter()
        if self.path is None or started - self.saved_at < after:
            return
        self.stopwatch.count_training()
        self.scoring.note_checks(None)
        lost = checkpoint.save(self.path, self.learner, self.progress, self.start, self.pass_start)
        if lost and not self.warned:
            self.warned = True
            log.warning(
                "%s cannot be checkpointed, so this run would resume from before that changed. "
                "Keep state in buffers that build() makes at their final size.",
                lost[0],
            )
        self.saved_at = time.perf_counter()
        self.saving_took = self.saved_at - started
