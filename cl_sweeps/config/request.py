"""One command: the settings of the sweep itself, and the configuration of each job."""

import re
from typing import Any

from cl_sweeps.config.composer import GROUPS, Composed, Composer, hydra_errors, key_of, plain
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import SweepOptions, validated


class Request:
    def __init__(self, composer: Composer, overrides: list[str], *, multirun: bool) -> None:
        master = composer.load(shared_overrides(composer, overrides, multirun=multirun))
        if not master.hydra.sweeper._target_.endswith("BasicSweeper"):
            raise SettingError(
                "hydra/sweeper cannot be changed: a sweep is a grid, so that it can be checked and resumed."
            )
        self.master = master
        self.multirun = multirun
        self.import_paths = composer.import_paths
        with hydra_errors():
            self.options = validated(SweepOptions, {name: plain(master[name]) for name in SweepOptions.model_fields})
        self.jobs = compose_jobs(composer, overrides, master)


def shared_overrides(composer: Composer, overrides: list[str], *, multirun: bool) -> list[str]:
    """The overrides that all jobs share. Settings of the sweep itself must be among them."""
    swept = [override for override in overrides if composer.parse(override).is_sweep_override()]
    for key in map(key_of, overrides):
        if key.startswith(("hydra.sweep.", "hydra.run.")):
            raise SettingError(f"{key} cannot be changed. Choose the results folder with store=.")
    for override in swept:
        if re.split(r"[./]", key_of(override))[0] in (*SweepOptions.model_fields, "hydra", "study"):
            raise SettingError(f"{override}: {key_of(override)} holds for the whole sweep, so give it one value.")
        if not multirun:
            raise SettingError(f"{override} lists several values. Add -m to sweep over them.")
    parts = tuple(f"{name}." for name in (*GROUPS, "strategies") if name != "study")  # they differ from job to job
    return [override for override in overrides if override not in swept and not key_of(override).startswith(parts)]


def compose_jobs(composer: Composer, overrides: list[str], master: Any) -> list[Composed]:
    """The product of the overrides; for a study, of each of its grids with the overrides laid over it."""
    typed = [override for override in overrides if not key_of(override).startswith("hydra")]
    params = [f"{key}={values}" for key, values in (master.hydra.sweeper.get("params") or {}).items()]
    grids = [[f"{key}={values}" for key, values in grid.items()] for grid in plain(master.study.grids)] or [[]]
    composed = [composer.compose(job) for grid in grids for job in composer.expand([*grid, *params, *typed])]
    if not composed:
        raise SettingError("This sweep has no jobs: one of its ranges is empty.")
    applied = {key_of(override) for job in composed for override in job.overrides}
    if nowhere := [override for job in composed for override in job.unused if key_of(override) not in applied]:
        raise SettingError(f"{nowhere[0]}: no method in this sweep has that strategy. See its settings with --cfg job.")
    return composed
