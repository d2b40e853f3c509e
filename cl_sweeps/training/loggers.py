"""A Lightning logger from the `logger` setting. It gets the run's history, so its steps run on across tasks."""

import shutil
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, WandbLogger

from cl_sweeps.errors import SettingError
from cl_sweeps.training.components import create, find
from cl_sweeps.training.logged import Logged

FOLDER = "logs"  # inside the run's
SHORT_NAMES: dict[str, dict[str, Any]] = {
    "csv": {"_target_": "lightning.pytorch.loggers.CSVLogger", "name": "", "version": ""},
    "tensorboard": {
        "_target_": "lightning.pytorch.loggers.TensorBoardLogger",
        "name": "",
        "version": "",
        "default_hp_metric": False,
    },
}


def make_logger(setting: str | dict[str, Any], run_folder: Path) -> Logger:
    """Its folder is emptied: a run that resumes logs its whole history again, without the steps that a kill undid."""
    spec = SHORT_NAMES[setting] if isinstance(setting, str) else setting
    kind = find(spec.get("_target_"), "logger")
    if isinstance(kind, type) and issubclass(kind, WandbLogger):
        raise SettingError("logger: WandbLogger is not needed, since every run logs to W&B itself. See wandb.mode=.")
    if (folder := run_folder / FOLDER).exists():
        shutil.rmtree(folder)
    try:
        logger = create(spec, "logger", foreign=True, save_dir=str(folder))
    except ModuleNotFoundError as error:  # Lightning's loggers ask for their libraries when they are made
        remedy = (
            "Install it with: pip install tensorboard" if setting == "tensorboard" else " ".join(str(error).split())
        )
        raise SettingError(f"logger={spec['_target_']} needs a package that is missing. {remedy}") from None
    if not isinstance(logger, Logger):
        raise SettingError(f"logger: {spec['_target_']} must be a subclass of lightning.pytorch.loggers.Logger.")
    return logger


class ToHistory(Logger):
    """What callbacks find as `trainer.logger`. Their numbers join the history, and so reach W&B and the real logger."""

    def __init__(self, logged: Logged, real: Logger | None) -> None:
        super().__init__()
        self.logged = logged
        self.real = real

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @property
    def experiment(self) -> Any:
        if self.real is None:
            raise AttributeError("trainer.logger.experiment needs a logger, such as logger=tensorboard.")
        return self.real.experiment  # type: ignore[attr-defined]

    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        for name, value in metrics.items():
            self.logged.add(name, value, "last")

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        if self.real is not None:
            self.real.log_hyperparams(params, *args, **kwargs)
