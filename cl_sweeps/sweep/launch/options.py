"""What `hydra/launcher=` and `hydra.launcher.*` ask for.

Hydra's launcher plugins only declare these options. The jobs go straight to joblib or submitit.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from cl_sweeps.errors import SettingError

KINDS = {
    "BasicLauncher": "basic",
    "JoblibLauncher": "joblib",
    "LocalLauncher": "submitit_local",
    "SlurmLauncher": "slurm",
}

# The options that cannot take effect, each with its default.
ONE_PROCESS = {"nodes": 1, "tasks_per_node": 1}
WITHOUT_EFFECT: dict[str, dict[str, Any]] = {
    "basic": {},
    "joblib": {
        "backend": None,
        "prefer": "processes",
        "require": None,
        "verbose": 0,
        "timeout": None,
        "pre_dispatch": "2*n_jobs",
        "batch_size": "auto",
        "temp_folder": None,
        "max_nbytes": None,
        "mmap_mode": "r",
    },
    "submitit_local": ONE_PROCESS | {"mem_gb": None, "name": "cl_sweeps"},
    "slurm": ONE_PROCESS,
}
ADVICE = {
    "basic": "It trains in the command's own process",
    "joblib": "Its one option is n_jobs, which is the same as workers=",
    "submitit_local": "It starts one process for each run, and reserves nothing",
    "slurm": "Each run is one process on one node",
}


@dataclass(frozen=True)
class LauncherOptions:
    kind: str  # one of KINDS' values
    values: dict[str, Any]  # under the names of hydra.launcher
    typed: frozenset[str]  # the names that the command sets itself

    @classmethod
    def read(cls, launcher: dict[str, Any], overrides: Collection[str]) -> "LauncherOptions":
        """`launcher` is the resolved `hydra.launcher` section, and `overrides` are the command's."""
        values = dict(launcher)
        kind = KINDS.get(values.pop("_target_").rpartition(".")[2])
        if kind is None:
            raise SettingError(f"This hydra/launcher is not supported. Choose from: {', '.join(KINDS.values())}.")
        keys = [override.partition("=")[0].lstrip("+~").split(".") for override in overrides]
        typed = frozenset(key[2] for key in keys if key[:2] == ["hydra", "launcher"] and len(key) > 2)
        options = cls(kind, values, typed)
        for name, default in WITHOUT_EFFECT[kind].items():
            if values.get(name, default) != default:
                raise options.without_effect(f"hydra.launcher.{name}")
        return options

    def without_effect(self, setting: str) -> SettingError:
        return SettingError(f"{setting} would have no effect with hydra/launcher={self.kind}. {ADVICE[self.kind]}.")

    def refuse_all_but(self, known: Collection[str]) -> None:
        """Hydra lets + add any name."""
        for name in self.values:
            if name not in known and name not in WITHOUT_EFFECT[self.kind]:
                raise self.without_effect(f"hydra.launcher.{name}")
