"""All that the task loop needs of Lightning's private fields. They are why its version has an upper bound."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

from lightning.fabric.utilities import registry


def look_for_plugins_once() -> None:
    """Each new Trainer would read every installed package's entry points, which takes as long as a small step."""
    registry.entry_points = cache(entry_points)  # type: ignore[assignment]


def leave_signals_alone(trainer: Any) -> None:
    """Lightning would end the fit at SIGTERM, with status 0. A pre-empted Slurm job must live on, to be requeued."""
    trainer._signal_connector.register_signal_handlers = lambda: None


def load_no_checkpoint(trainer: Any) -> None:
    """Inside a Slurm job, Lightning would load any `hpc_ckpt_*.ckpt` that lies in its root folder."""
    trainer._checkpoint_connector._select_ckpt_path = lambda *_, **__: None


def set_epochs_done(trainer: Any, epochs: int) -> None:
    progress = trainer.fit_loop.epoch_progress.current
    progress.processed = progress.completed = epochs


def set_batches_done(trainer: Any, batches: int) -> None:
    """Let the epoch count on from there. Lightning clears the count as an epoch starts."""
    epoch_loop = trainer.fit_loop.epoch_loop
    clear = epoch_loop.reset

    def reset() -> None:
        clear()
        epoch_loop.batch_progress.increment_by(batches)

    epoch_loop.reset = reset


def set_global_step(trainer: Any, steps: int) -> None:
    """Lightning counts only the steps that go through its wrappers of the optimisers."""
    trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.total.completed = steps
