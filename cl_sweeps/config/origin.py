"""How a run's settings relate to the files that it was made from. Labels and comparisons are made from this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cl_sweeps.config.composer import Composed, Composer
from cl_sweeps.config.overrides import key_of
from cl_sweeps.config.presets import make_settings
from cl_sweeps.config.study import written
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Model, as_typed

ENCODING = ("encoder", "encoder_size", "preprocess")
# A label shows these anyway, or they are no part of a preset.
NEVER_DEPARTURES = ("method", "addon", "benchmark", "scale", "lambda", "buffer", "seed", "precision", *ENCODING)
BACKBONE_FILES = {"resnet": "resnet18"}  # where a shipped backbone's usual file has another name
ABSENT = "absent"


class Origin(Model):
    """All names are as users type them."""

    lambda_arguments: list[str]  # the arguments that `lambda` stands for
    method_lambda_arguments: list[str]  # under an add-on, those of the method's own weight
    addon_strategies: list[str]  # the strategies that the add-on brought
    follows_seed: dict[str, str]  # settings that refer to the seed, as they were written
    departures: list[str]  # settings that differ from the method's preset

    def is_addons(self, name: str) -> bool:
        """Whether a setting belongs to one of the add-on's strategies."""
        return name.startswith("strategies.") and name.split(".")[1] in self.addon_strategies


def described(settings: Mapping[str, Any], origin: Origin) -> dict[str, Any]:
    """What the seeds of a condition share, flat. An argument that a lambda stands for appears as that lambda."""
    flat = as_typed(settings)
    del flat["seed"]
    for name in origin.lambda_arguments:
        flat.pop(name, None)
    for name in origin.method_lambda_arguments:
        if name in flat:
            flat["method.lambda"] = flat.pop(name)
    if flat.get("replay_size") == flat["batch_size"]:
        flat["replay_size"] = "batch_size"
    return flat | {name: text for name, text in origin.follows_seed.items() if name in flat}


def followers(settings: Mapping[str, Any], written: Mapping[str, str]) -> dict[str, str]:
    """Of the settings that refer to the seed, those that the run does take from it."""
    flat = as_typed(settings)
    seed = str(settings["seed"])
    return {
        name: text
        for name, text in written.items()
        if name in flat and str(flat[name]).removesuffix(".0") == text.replace("${seed}", seed)
    }


def part_of(name: str) -> str | None:
    """For an argument of a backbone, a strategy or a callback, the setting that says which one that is."""
    first, *rest = name.split(".")
    if first == "backbone":
        return "backbone._target_"
    return f"{first}.{rest[0]}._target_" if first in ("strategies", "callbacks") and rest else None


@dataclass(frozen=True)
class Preset:
    job: Composed
    settings: dict[str, Any]


class Presets:
    """What a method trains with on a benchmark, at a scale and a buffer, when nothing else is given."""

    def __init__(self, composer: Composer) -> None:
        self.composer = composer
        self.found: dict[tuple[str, ...], Preset | None] = {}

    def preset(self, settings: Mapping[str, Any], **choices: str) -> Preset | None:
        """That of the run's method, with further choices. None if its files are not at hand, or need more settings."""
        choices = {group: settings[group] for group in ("method", "benchmark", "scale")} | choices
        # Commands leave default choices out. Doing the same lets the composer reuse its work.
        defaults = self.composer.load([]).choices
        overrides = [
            f"{group}={choice}"
            for group, choice in choices.items()
            if group in ("method", "backbone") or choice != defaults[group]
        ]
        if settings.get("encoder") is not None:
            overrides.append("encoder=any")  # all have the same presets
        key = (*overrides, f"buffer={written(settings['buffer'])}")
        if key not in self.found:
            try:
                job = self.composer.compose(list(key))
                self.found[key] = Preset(job, make_settings(job)[0].plain())
            except SettingError:
                self.found[key] = None
        return self.found[key]

    def origin(self, settings: Mapping[str, Any], job: Composed | None = None) -> Origin:
        """`job` is what the settings were made from. Without it, today's files of the same names stand in."""
        has_addon = settings["addon"] != "none"
        base, whole = self.preset(settings), self.preset(settings, addon=settings["addon"])
        nearest = whole or base
        weights = job.weights if job else nearest.job.weights if nearest else {"method": [], "addon": []}
        own = base.settings["strategies"] if base else settings["strategies"]
        offered = [*settings["strategies"], *(job.config.strategies if job else ())]
        origin = Origin(
            lambda_arguments=weights["addon" if has_addon else "method"],
            method_lambda_arguments=weights["method"] if has_addon else [],
            addon_strategies=[name for name in dict.fromkeys(offered) if has_addon and name not in own],
            follows_seed=followers(settings, job.follows_seed) if job else {},
            departures=[],
        )
        target = settings["backbone"]["_target_"]
        backbone = job.choices["backbone"] if job and "." in target else BACKBONE_FILES.get(target, target)
        typed = {key_of(override) for override in job.overrides} if job else set()
        return origin.model_copy(update={"departures": self.departures(settings, origin, backbone, typed)})

    def departures(self, settings: Mapping[str, Any], origin: Origin, backbone: str, typed: set[str]) -> list[str]:
        """Where no preset can be had, what was typed counts as departing."""
        used = described(settings, origin)
        if (base := self.preset(settings)) is None:
            return [name for name in used if name in typed and name not in NEVER_DEPARTURES]
        usual_backbone = base.settings["backbone"]["_target_"]
        if settings["backbone"]["_target_"] != usual_backbone:  # its arguments are held against its own file
            base = self.preset(settings, backbone=backbone) or base
        as_preset = origin.model_copy(update={"follows_seed": {}})
        expected = described(base.settings, as_preset) | {"backbone._target_": usual_backbone}
        whole = self.preset(settings, addon=settings["addon"])
        brought = described(whole.settings, as_preset) if whole else {name: used[name] for name in used.keys() - typed}
        expected |= {name: value for name, value in brought.items() if origin.is_addons(name) and name in used}

        def departs(name: str) -> bool:
            if name not in used:  # an argument goes with its part, and a setting may be newer than the run
                return name.endswith("._target_")
            return name not in NEVER_DEPARTURES and used[name] != expected.get(name, ABSENT)

        return [name for name in used | expected if departs(name)]
