"""Changes to a preset, such as benchmark.lr=0.1, that a run does not use because another setting comes first."""

from cl_sweeps.config.composer import Composed
from cl_sweeps.config.overrides import key_of
from cl_sweeps.config.presets import make_settings, make_source
from cl_sweeps.config.schema import Layer, OptimizerOptions
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import flatten

LAYERS = ("method", "scale", "benchmark")
LAYERED = (*Layer.model_fields, *(f"optimizer.{name}" for name in OptimizerOptions.model_fields))


def outranked(job: Composed, preset: Composed | None) -> list[str]:
    """`preset` is the job as its method, scale and benchmark alone would make it."""
    typed = [key_of(override) for override in job.overrides if changes_nothing(job, override)]
    return typed if preset is None else list(dict.fromkeys([*typed, *unused_from_files(job, preset)]))


def values_of(job: Composed) -> dict[str, object]:
    return dict(flatten(job.config.model_dump(by_alias=True)))


def changes_nothing(job: Composed, override: str) -> bool:
    """Whether it gives a preset a new value, and the run is still as it would be without."""
    name = key_of(override)
    if name in job.follows_seed or not name.startswith(tuple(f"{section}." for section in (*LAYERS, "addon", "study"))):
        return False
    if job.config.tune and name.startswith(("method.search", "addon.search")):
        return False
    try:
        without = job.composer.compose(
            [item for item in job.overrides if item != override], for_addon=job.owner == "addon"
        )
        same = make_settings(without)[0] == make_settings(job)[0] and make_source(without) == make_source(job)
    except SettingError:
        return False
    return same and (name, job.composer.grammar.parse(override).value()) not in list(values_of(without).items())


def unused_from_files(job: Composed, preset: Composed) -> list[str]:
    """What an experiment's or an add-on's file has changed in a layer that a higher one hides."""
    if all(getattr(job.config, layer) == getattr(preset.config, layer) for layer in LAYERS):
        return []
    given, usual = values_of(job), values_of(preset)
    unused = []
    for name in LAYERED:
        names = [name, *(f"{layer}.{name}" for layer in LAYERS)]
        winner, *hidden = [one for one in names if given.get(one) is not None] or [name]
        unused += [one for one in hidden if given[one] not in (usual.get(one), given[winner])]
    return unused
