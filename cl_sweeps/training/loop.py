"""The task loop: one `Trainer.fit` per task, then evaluation and a checkpoint."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment

from cl_sweeps import metrics
from cl_sweeps.errors import TrainingError
from cl_sweeps.settings import Execution
from cl_sweeps.training import checkpoint, lightning_private
from cl_sweeps.training.blocks import BlockRunner
from cl_sweeps.training.device import StayOnDevice
from cl_sweeps.training.evaluation import Evaluation, evaluate, score
from cl_sweeps.training.hooks import START_HOOKS
from cl_sweeps.training.logged import finite_numbers
from cl_sweeps.training.loggers import ToHistory, make_logger
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.snapshots import TaskStart
from cl_sweeps.training.strategy import Term

log = logging.getLogger(__name__)

# Each fit would print the devices found, tips, and advice that does not apply to this use of the Trainer.
logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
for advice in (
    "GPU available but not used",
    "The `srun` command is available",
    r"Found \d+ module\(s\) in eval mode",
    r"`isinstance\(treespec, LeafSpec\)`",
):
    warnings.filterwarnings("ignore", message=advice)
warnings.filterwarnings("ignore", message="To copy construct from a tensor", module="lightning")

Listener = Callable[[dict[str, float], float], None]  # a history row, and the share of the run that is done

ONLY_PERMITTED_IMAGES = "only_task_and_memory_images"
NOT_CONTIGUOUS = (
    "view() was called on a tensor that is not contiguous. Images and convolutions' weights are stored channels_last: "
    "use reshape(), or for the weights set learner.network.channels_last = False in extend_network"
)


class TaskLoop(Callback):
    """Trains a learner through its scenario, from its checkpoint if there is one."""

    runner: BlockRunner  # of the current fit

    def __init__(
        self, learner: MethodLearner, execution: Execution, checkpoint_path: Path | None, listener: Listener
    ) -> None:
        """The checkpoint's folder is the run's. Without one, nothing is written, by a logger either."""
        self.learner = learner
        self.execution = execution
        self.path = checkpoint_path
        self.listener = listener
        self.progress = checkpoint.Progress(task=learner.scenario.earlier)
        self.start: TaskStart | None = None  # of the task under way
        self.final: dict[str, Evaluation] = {}
        self.logger: Logger | None = None
        self.warned = False
        if self.path is not None and self.path.exists():
            if checkpoint.is_whole(self.path):
                self.progress, self.start = checkpoint.restore(self.path, learner)
            else:
                log.warning("%s is damaged, so its run starts again.", self.path)
        self.saved_at = self.clock = time.perf_counter()

    def run(self) -> None:
        self.start_logger()
        status = "failed"
        try:
            self.run_tasks()
            status = "success"
        except RuntimeError as error:
            if self.learner.network.channels_last and str(error).startswith("view size is not compatible"):
                raise TrainingError(NOT_CONTIGUOUS) from error
            raise
        finally:
            if self.logger is not None:
                self.logger.finalize(status)

    def run_tasks(self) -> None:
        learner, progress = self.learner, self.progress
        for task in learner.scenario.tasks[progress.task :]:
            learner.task = task
            if self.start is None:
                learner.begin_task()
                self.start = TaskStart(learner)
            if progress.epoch < learner.settings.epochs and learner.steps_per_epoch:
                self.fit(self.start.terms)
            self.start = None
            learner.end_task()
            learner.refuse_schedulers()
            progress.task, progress.epoch = task.number, 0
            self.score_task()
            if task is not learner.scenario.tasks[-1]:
                self.save(after=min(self.execution.checkpoint_seconds, checkpoint.worth_saving_after(learner)))

    # One fit

    def fit(self, terms: dict[str, Term]) -> None:
        learner = self.learner
        self.runner = BlockRunner(learner, self.execution, terms)
        trainer = Trainer(
            strategy=StayOnDevice(learner.device),
            devices=[learner.device.index] if learner.device.type == "cuda" else 1,
            plugins=[LightningEnvironment()],  # or it would look for Slurm and MPI
            callbacks=[*learner.strategies, self.runner, *learner.callbacks.values(), self],
            max_epochs=learner.settings.epochs,
            logger=ToHistory(learner.logged, self.logger),
            log_every_n_steps=1,
            default_root_dir=None if self.path is None else self.path.parent,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            enable_autolog_hparams=False,
        )
        lightning_private.leave_signals_alone(trainer)
        lightning_private.load_no_checkpoint(trainer)
        lightning_private.set_epochs_done(trainer, self.progress.epoch)
        lightning_private.set_global_step(trainer, self.progress.steps)
        learner.seed("epoch", self.progress.epoch)
        learner.train_steps = self.train_steps
        try:
            trainer.fit(learner, train_dataloaders=Batches(self.runner.batches))
        finally:
            del self.runner, learner.train_steps

    def train_steps(self, steps: range) -> dict[str, torch.Tensor]:
        self.runner.run(steps)
        self.progress.steps += len(steps)
        lightning_private.set_global_step(self.learner.trainer, self.progress.steps)
        return {"loss": self.runner.update.log[steps[-1]].sum()}

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        refuse_early_stop(trainer)
        if block := self.runner.block_ending_at(batch.stop):
            row = self.record(self.runner.report(block), self.progress.epoch + batch.stop / self.runner.steps)
            trainer.callback_metrics.update({name: torch.tensor(value) for name, value in row.items()})

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        learner, progress, every = self.learner, self.progress, self.execution.eval_every
        progress.epoch += 1
        row = {}
        is_last = progress.epoch == learner.settings.epochs
        if every and progress.epoch % every == 0 and not is_last:
            for split, scores in self.evaluate().items():
                accuracies = scores[learner.settings.readout]["accuracies"]
                row[f"{split}/epoch_accuracy"] = metrics.final_accuracy([accuracies])
        if row or learner.logged.values:
            self.record(row, progress.epoch)
        if not is_last:
            refuse_early_stop(trainer)
            learner.refuse_schedulers()
            if not any(type(one).__module__.partition(".")[0] != "lightning" for one in learner.hooked(*START_HOOKS)):
                self.save(after=self.execution.checkpoint_seconds)
        learner.seed("epoch", progress.epoch)

    # Evaluation

    def lap(self) -> float:
        started, self.clock = self.clock, time.perf_counter()
        return self.clock - started

    def evaluate(self) -> dict[str, dict[str, Any]]:
        learner = self.learner
        self.progress.train_seconds += self.lap()
        with learner.network.in_mode(training=False):
            learner.call("prepare_readouts")
        learner.seed("evaluate")
        self.final = {split: evaluate(learner, learner.readouts(), split) for split in learner.scenario.held_out}
        scores = {split: score(learner, evaluation, split) for split, evaluation in self.final.items()}
        self.progress.eval_seconds += self.lap()
        return scores

    def score_task(self) -> None:
        learner, progress = self.learner, self.progress
        row: dict[str, float] = {}
        for split, scores in self.evaluate().items():
            progress.scores.setdefault(split, []).append(scores)
            so_far = metrics.summarise([task[learner.settings.readout] for task in progress.scores[split]])
            row |= {f"{split}/{name}": value for name, value in metrics.scalars(so_far).items()}
        measured: dict[str, float] = {}
        self.note_checks(learner.memory.check(learner.task), "the memory policy")
        with learner.network.in_mode(training=False), learner.reading_any_image():
            for strategy in learner.strategies:
                source = f"strategies.{strategy.name}"
                measured |= finite_numbers(strategy.measure(learner, self.final["test"]), f"measure of {source}")
                self.note_checks(strategy.check(learner), source)
        progress.diagnostics.append(measured)
        self.record(row | {f"diagnostic/{name}": value for name, value in measured.items()}, learner.settings.epochs)
        if self.logger is not None:
            self.logger.save()

    def note_checks(self, names: list[str] | None, source: str = "") -> None:
        """List these, and the guard of images once it has been given any to check."""
        if names is not None and not (isinstance(names, list | tuple) and all(isinstance(one, str) for one in names)):
            raise TrainingError(f"check of {source} must return a list of names")
        guard = [ONLY_PERMITTED_IMAGES] if self.learner.has_guarded else []
        self.progress.checks = sorted({*self.progress.checks, *(names or ()), *guard})

    # What is kept

    def record(self, values: dict[str, float], epochs_done: float) -> dict[str, float]:
        """Add a row to the history, with all that has been logged since the last."""
        learner = self.learner
        row = {"step": self.progress.steps, "task": learner.task.number, "epoch": epochs_done, **values}
        for name, value in learner.logged.take().items():
            row[f"logged/{name}" if name in row else name] = value
        self.progress.history.append(row)
        self.send_to_logger(row)
        earlier = learner.scenario.earlier
        tasks_done = learner.task.number - 1 - earlier + epochs_done / learner.settings.epochs
        self.listener(row, tasks_done / (len(learner.scenario.tasks) - earlier))
        return row

    def start_logger(self) -> None:
        if self.execution.logger is not None and self.path is not None:
            self.logger = make_logger(self.execution.logger, self.path.parent)
            self.logger.log_hyperparams(self.learner.settings.plain())
            for row in self.progress.history:
                self.send_to_logger(row)

    def send_to_logger(self, row: dict[str, float]) -> None:
        if self.logger is not None:
            self.logger.log_metrics({name: value for name, value in row.items() if name != "step"}, int(row["step"]))

    def save(self, *, after: float) -> None:
        """Write a checkpoint, if that many seconds have passed since the last."""
        if self.path is None or time.perf_counter() - self.saved_at < after:
            return
        self.progress.train_seconds += self.lap()
        self.note_checks(None)
        if (lost := checkpoint.save(self.path, self.learner, self.progress, self.start)) and not self.warned:
            self.warned = True
            log.warning(
                "%s cannot be checkpointed, so this run would resume from before that changed. "
                "Keep state in buffers that build() makes at their final size.",
                lost[0],
            )
        self.saved_at = time.perf_counter()


def refuse_early_stop(trainer: Trainer) -> None:
    if trainer.should_stop:
        raise TrainingError("a hook sets trainer.should_stop, but every task trains for all its epochs. Set epochs=")


class Batches:
    """An epoch's ranges of steps. Lightning would take a plain list for a collection of loaders."""

    def __init__(self, batches: list[range]) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[range]:
        return iter(self.batches)
