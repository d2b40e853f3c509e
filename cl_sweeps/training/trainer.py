"""Lightning's Trainer, as the task loop uses it for one task."""

import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment

from cl_sweeps.errors import TrainingError
from cl_sweeps.training import lightning_private
from cl_sweeps.training.blocks import BlockRunner
from cl_sweeps.training.device import StayOnDevice
from cl_sweeps.training.loggers import ToHistory
from cl_sweeps.training.progress import Progress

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
lightning_private.look_for_plugins_once()


def fit(runner: BlockRunner, loop: Callback, progress: Progress, logger: Logger | None, folder: Path | None) -> None:
    """Train the rest of the current task. The hooks of `loop` fire after all others."""
    learner = runner.learner
    trainer = Trainer(
        strategy=StayOnDevice(learner.device),
        devices=[learner.device.index] if learner.device.type == "cuda" else 1,
        plugins=[LightningEnvironment()],  # or it would look for Slurm and MPI
        callbacks=[*learner.strategies, runner, *learner.callbacks.values(), loop],
        max_epochs=learner.settings.epochs,
        logger=ToHistory(learner.logged, logger),
        log_every_n_steps=1,
        default_root_dir=folder,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_autolog_hparams=False,
    )
    batches = Batches(runner.batches, progress.position)
    lightning_private.leave_signals_alone(trainer)
    lightning_private.load_no_checkpoint(trainer)
    lightning_private.set_epochs_done(trainer, progress.epoch)
    lightning_private.set_global_step(trainer, progress.steps)
    if batches.done:
        lightning_private.set_batches_done(trainer, batches.done)
    learner.seed("epoch", progress.epoch)
    trainer.fit(learner, train_dataloaders=batches)


def refuse_early_stop(trainer: Trainer) -> None:
    if trainer.should_stop:
        raise TrainingError("a hook sets trainer.should_stop, but every task trains for all its epochs. Set epochs=")


class Batches:
    """An epoch's ranges of steps. Lightning would take a plain list for a collection of loaders."""

    def __init__(self, batches: list[range], position: int) -> None:
        """Those before `position` are done. It is above 0 only in a task of one epoch."""
        self.batches = batches
        self.done = sum(batch.start < position for batch in batches)

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[range]:
        return iter(self.batches[self.done :])
