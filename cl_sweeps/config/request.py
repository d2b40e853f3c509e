"""One command: the settings of the sweep itself, and the configuration of each job."""

import copy
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from omegaconf import OmegaConf

from cl_sweeps.config.composer import NO_SWEEPERS, Composed, Composer
from cl_sweeps.config.loaded import Loaded, hydra_errors, plain
from cl_sweeps.config.overrides import EXPERIMENT, is_study_file, key_of
from cl_sweeps.config.ranges import is_range
from cl_sweeps.config.schema import GROUPS
from cl_sweeps.config.study import grid_overrides, read_study
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import SweepOptions, flatten, validated

HYDRA_SETTINGS = ("launcher.", "mode", "sweeper.params", "job.name", "help.")  # those of Hydra's that take effect
HYDRA_RECORDS = ("overrides.", "runtime.", "job.override_dirname")  # which Hydra fills in itself
IN_PLACE_OF = {
    "sweep": "Choose the results folder with store=",
    "run": "Choose the results folder with store=",
    "searchpath": "Add your own files with --config-dir",
}


class Request:
    def __init__(self, composer: Composer, overrides: list[str], *, multirun: bool) -> None:
        self.composer = composer
        self.import_paths = composer.import_paths
        self.overrides = overrides
        self.study_files = [override for override in overrides if is_study_file(override)]
        overrides = [override for override in overrides if not is_study_file(override)]
        swept = [override for override in overrides if composer.grammar.parse(override).is_sweep_override()]
        (for_all,) = composer.expand([item for item in overrides if item not in swept and holds_for_all_jobs(item)])
        with composer.applied(for_all) as loaded:
            shared = copy.deepcopy(loaded)
        self.master = shared.tree
        self.check_hydra(shared)
        with hydra_errors():
            self.options = validated(
                SweepOptions, {name: plain(self.master[name]) for name in SweepOptions.model_fields}
            )
        self.multirun = multirun or "MULTIRUN" in str(self.master.hydra.mode) or self.options.tune is not None
        for override in swept:
            if re.split(r"[./]", key_of(override))[0] in (*SweepOptions.model_fields, "hydra", "study"):
                raise SettingError(f"{override}: {key_of(override)} holds for the whole sweep, so give it one value.")
            if not self.multirun and not is_range(composer.grammar.parse(override)):
                raise SettingError(f"{override} lists several values. Add -m to sweep over them.")
            if key_of(override) == EXPERIMENT:
                self.check_swept_experiments(override)
        self.jobs = self.compose_jobs([item for item in overrides if not key_of(item).startswith("hydra")], shared)
        self.check_options()

    def check_hydra(self, shared: Loaded) -> None:
        given, usual = (hydra_settings(loaded) for loaded in (shared, self.composer.load([])))
        for name, value in given.items():
            if name.startswith((*HYDRA_SETTINGS, *HYDRA_RECORDS)) or value == usual.get(name):
                continue
            if name.startswith("sweeper."):
                raise SettingError(NO_SWEEPERS)
            remedy = IN_PLACE_OF.get(name.partition(".")[0], "Leave it out")
            raise SettingError(f"hydra.{name} would have no effect here. {remedy}.")

    def check_swept_experiments(self, override: str) -> None:
        """Hydra's settings are read once for the command, so those in a swept file would be lost."""
        usual = hydra_settings(self.composer.load([]))
        for (choice,) in self.composer.expand([override]):
            for name, value in hydra_settings(self.composer.load([choice])).items():
                if value != usual.get(name) and not name.startswith(("mode", *HYDRA_RECORDS)):
                    raise SettingError(
                        f"{choice} sets hydra.{name}, which holds for the whole sweep. Give it a command of its own."
                    )

    def compose_jobs(self, typed: list[str], shared: Loaded) -> list[Composed]:
        """The product of the overrides; for a study, of each of its grids with the overrides laid over it."""
        params = cast(dict[str, Any], OmegaConf.to_container(self.master.hydra.sweeper)).get("params") or {}
        jobs = []
        for grid in self.grids(shared):
            expanded = self.composer.expand([*grid, *grid_overrides(params), *typed])
            ranges = self.ranges_among(expanded[0]) if expanded else ()
            expanded = [[override for override in job if override not in ranges] for job in expanded]
            for_addon = any(self.composer.files_alone(job).choices["addon"] != "none" for job in expanded)
            jobs += [replace(self.composer.compose(job, for_addon=for_addon), ranges=ranges) for job in expanded]
        if any(item.startswith("method=glob(") for item in typed):  # it means the methods that can run
            jobs = [job for job in jobs if not lacks_encoder(job)] or jobs
        if not jobs:
            raise SettingError("This sweep has no jobs: one of its ranges is empty.")
        applied = {key_of(override) for job in jobs for override in job.overrides}
        applied |= {f"strategies.{name}" for job in jobs for name in job.config.strategies}
        if nowhere := [override for job in jobs for override in job.unused if key_of(override) not in applied]:
            raise SettingError(
                f"{nowhere[0]}: no method in this sweep has that strategy. See its settings with --cfg job."
            )
        return jobs

    def ranges_among(self, overrides: list[str]) -> tuple[str, ...]:
        parse = self.composer.grammar.parse
        ranges = tuple(override for override in overrides if "(" in override and is_range(parse(override)))
        if ranges and self.options.tune is None:
            raise SettingError(
                f"{ranges[0]} is a range for a search. Add tune=30; or for a grid, list the values or use range()."
            )
        return ranges

    def grids(self, shared: Loaded) -> list[list[str]]:
        name, study = shared.choices["study"], self.composer.study(shared)
        if self.study_files:
            if name is not None or len(self.study_files) > 1:
                raise SettingError("study holds for the whole sweep, so give it one value.")
            name = str(self.composer.grammar.parse(self.study_files[0]).value())
            study = read_study(Path(name).expanduser())
        if name is not None and not study.grids:
            raise SettingError(f"study={name} has no grids. List them under `grids:` in its file.")
        return [grid_overrides(grid) for grid in study.grids] or [[]]

    def check_options(self) -> None:
        if self.options.tune is None:
            for name, usual in self.composer.load([]).written["tuning"].items():
                if getattr(self.options.tuning, name) != usual:
                    raise SettingError(
                        f"tuning.{name} would have no effect. Add tune=30, for 30 trials of each method."
                    )
        for job in self.jobs:
            for name in SweepOptions.model_fields:
                if getattr(job.config, name) != getattr(self.options, name):
                    raise SettingError(
                        f"{name} holds for the whole sweep, but a study's grid or a swept file sets it. "
                        "Give it on the command line."
                    )


def lacks_encoder(job: Composed) -> bool:
    return "closed_form" in job.config.method.traits and job.config.encoder is None


def holds_for_all_jobs(override: str) -> bool:
    """The arguments of a method, a backbone and so on do not: the default choice may lack them."""
    name = key_of(override)
    return name.startswith("study.") or not name.startswith(tuple(f"{group}." for group in (*GROUPS, "strategies")))


def hydra_settings(loaded: Loaded) -> dict[str, Any]:
    return dict(flatten(cast(dict[str, Any], OmegaConf.to_container(loaded.tree.hydra))))
