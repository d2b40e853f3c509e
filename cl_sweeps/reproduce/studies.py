"""The studies in `conf/study` that have published figures, and the rules in `conf/reproduction.yaml`."""

from functools import cache
from typing import Any

import yaml
from pydantic import Field

from cl_sweeps.config.composer import CONF, Composer
from cl_sweeps.config.overrides import key_of
from cl_sweeps.config.study import grid_overrides
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Model


class Tolerance(Model):
    deviations: float
    floor: float
    without_deviation: float


class OwnRules(Model):
    """Where a study departs from the general rules."""

    scales: dict[str, list[str]] = Field(default_factory=dict)  # laid over the general ones
    full_on_cpu: bool = False  # whether its full scale is the default without a GPU too
    tolerance: float | None = None


class Rules(Model):
    store: str
    scales: dict[str, list[str]]
    min_seeds: int
    tolerance: Tolerance
    studies: dict[str, OwnRules]


class Published(Model):
    when: str  # the overrides of the condition that it is for
    accuracy: float
    deviation: float | None = None
    rerun: list[float] | None = None  # the mean and deviation of a later run by the authors


class Study(Model):
    name: str
    paper: str
    title: str
    source: str
    images: dict[str, int]  # that a run on the whole data set trains on, and is tested on
    grids: list[dict[str, Any]]
    published: list[Published]

    @property
    def own_rules(self) -> OwnRules:
        return rules().studies.get(self.name, OwnRules())

    @property
    def has_encoder(self) -> bool:
        return any("encoder" in grid for grid in self.grids)

    def at_scale(self, scale: str) -> list[str]:
        """The settings that are laid over its grids."""
        return last_of_each([*rules().scales[scale], *self.own_rules.scales.get(scale, [])])

    def tolerance(self, figure: Published) -> float:
        if self.own_rules.tolerance is not None:
            return self.own_rules.tolerance
        rule = rules().tolerance
        deviation = figure.rerun[1] if figure.rerun else figure.deviation
        return rule.without_deviation if deviation is None else max(rule.floor, rule.deviations * deviation)

    def conditions(self, composer: Composer) -> list[list[str]]:
        """The overrides of each condition."""
        grids = map(grid_overrides, self.grids)
        return [job for grid in grids for job in composer.expand([item for item in grid if key_of(item) != "seed"])]

    def figure(self, overrides: list[str]) -> Published | None:
        return next((figure for figure in self.published if set(figure.when.split()) <= set(overrides)), None)


def last_of_each(settings: list[str]) -> list[str]:
    return list({key_of(setting): setting for setting in settings}.values())


@cache
def rules() -> Rules:
    return Rules(**yaml.safe_load((CONF / "reproduction.yaml").read_bytes()))


def choose(names: str | None = None) -> list[Study]:
    """Studies by their names or their papers', with commas between; all of them by default."""
    files = {path.stem: yaml.safe_load(path.read_bytes()) for path in sorted(CONF.glob("study/*.yaml"))}
    studies = [Study(name=name, **content) for name, content in files.items() if "published" in content]
    if names is None:
        return studies
    wanted = {name.strip().lower() for name in names.split(",")}
    if not wanted <= set(known := known_names()):
        raise SettingError(f"--study {names} does not exist. Choose from: {', '.join(known)}.")
    return [study for study in studies if wanted & {study.name, study.paper}]


def known_names() -> list[str]:
    """Those of the studies, and of their papers."""
    return sorted({name for study in choose() for name in (study.name, study.paper)})
