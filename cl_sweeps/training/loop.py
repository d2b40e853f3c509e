"""The task loop: one `Trainer.fit` per task, then evaluation and a checkpoint."""

import logging
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from cl_sweeps import metrics
from cl_sweeps.settings import Execution
from cl_sweeps.training import checkpoint
from cl_sweeps.training.blocks import BlockRunner
from cl_sweeps.training.device import StayOnDevice
from cl_sweeps.training.evaluation import Evaluation, evaluate, score
from cl_sweeps.training.learner import Learner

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

Listener = Callable[[dict[str, float], float], None]  # a history row, and the share of the run that is done


class TaskLoop(Callback):
    """Trains a learner through its scenario, from its checkpoint if there is one."""

    def __init__(
        self, learner: Learner, execution: Execution, checkpoint_path: Path | None, listener: Listener
    ) -> None:
        self.learner = learner
        self.execution = execution
        self.path = checkpoint_path
        self.listener = listener
        self.progress = checkpoint.Progress()
        self.final: dict[str, Evaluation] = {}
        if self.path is not None and self.path.exists():
            if checkpoint.is_whole(self.path):
                self.progress = checkpoint.restore(self.path, learner)
            else:
                log.warning("%s is damaged, so its run starts again.", self.path)
        self.saved_at = self.clock = time.perf_counter()

    def run(self) -> None:
        learner, progress = self.learner, self.progress
        for task in learner.scenario.tasks[progress.task :]:
            learner.task = task
            if progress.epoch == 0:
                learner.begin_task()
                learner.make_optimizers()
            if progress.epoch < learner.settings.epochs and learner.steps_per_epoch:
                self.fit()
            learner.end_task()
            progress.task, progress.epoch = task.number, 0
            self.score_task()
            if task is not learner.scenario.tasks[-1]:
                self.save(after=min(self.execution.checkpoint_seconds, checkpoint.worth_saving_after(learner)))

    def fit(self) -> None:
        learner = self.learner
        learner.runner = BlockRunner(learner, self.execution)
        trainer = Trainer(
            strategy=StayOnDevice(learner.device),
            devices=[learner.device.index] if learner.device.type == "cuda" else 1,
            plugins=[LightningEnvironment()],  # or it would look for Slurm and MPI
            callbacks=[*learner.strategies, self],
            max_epochs=learner.settings.epochs,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        # Lightning would end the fit at SIGTERM, with status 0. A pre-empted Slurm job must live on, to be requeued.
        trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
        epochs: Any = trainer.fit_loop.epoch_progress.current
        epochs.processed = epochs.completed = self.progress.epoch
        try:
            trainer.fit(learner, train_dataloaders=Blocks(learner.runner.blocks))
        finally:
            del learner.runner

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        self.progress.steps += len(batch)
        self.record(outputs, self.progress.epoch + batch.stop / self.learner.steps_per_epoch)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        progress, every = self.progress, self.execution.eval_every
        progress.epoch += 1
        if progress.epoch == self.learner.settings.epochs:
            return
        if every and progress.epoch % every == 0:
            scores = self.evaluate()
            readout = self.learner.settings.readout
            row = {
                f"{split}/epoch_accuracy": metrics.final_accuracy([found[readout]["accuracies"]])
                for split, found in scores.items()
            }
            self.record(row, progress.epoch)
        self.save(after=self.execution.checkpoint_seconds)

    def lap(self) -> float:
        started, self.clock = self.clock, time.perf_counter()
        return self.clock - started

    def evaluate(self) -> dict[str, dict[str, Any]]:
        learner = self.learner
        self.progress.train_seconds += self.lap()
        learner.call("prepare_readouts")
        learner.seed("evaluate")
        self.final = {split: evaluate(learner, split) for split in learner.scenario.held_out}
        scores = {split: score(learner, evaluation) for split, evaluation in self.final.items()}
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
        checks = learner.memory.check(learner.task)
        for strategy in learner.strategies:
            measured |= {name: float(value) for name, value in strategy.measure(learner, self.final["test"]).items()}
            checks += strategy.check(learner)
        progress.diagnostics.append(measured)
        progress.checks = sorted({*progress.checks, *checks, "only_task_and_memory_images"})
        self.record(row | {f"diagnostic/{name}": value for name, value in measured.items()}, learner.settings.epochs)

    def record(self, values: dict[str, float], epochs_done: float) -> None:
        learner = self.learner
        row = {"step": self.progress.steps, "task": learner.task.number, "epoch": epochs_done, **values}
        self.progress.history.append(row)
        tasks_done = learner.task.number - 1 + epochs_done / learner.settings.epochs
        self.listener(row, tasks_done / len(learner.scenario.tasks))

    def save(self, *, after: float) -> None:
        """Write a checkpoint, if that many seconds have passed since the last."""
        if self.path is not None and time.perf_counter() - self.saved_at >= after:
            self.progress.train_seconds += self.lap()
            checkpoint.save(self.path, self.learner, self.progress)
            self.saved_at = time.perf_counter()


class Blocks:
    """An epoch's blocks of steps. Lightning would take a plain list for a collection of loaders."""

    def __init__(self, blocks: list[range]) -> None:
        self.blocks = blocks

    def __len__(self) -> int:
        return len(self.blocks)

    def __iter__(self) -> Any:
        return iter(self.blocks)
