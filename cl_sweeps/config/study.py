"""The grids of a study file, as the overrides that a user would have typed."""

from typing import Any

from cl_sweeps.config.overrides import PATHS, quote_paths, quoted

# Here a plain list is one value, and a list of lists is a sweep.
LIST_SETTINGS = (
    "tasks",
    "class_order",
    "domain_order",
    "milestones",
    "mean",
    "std",
    "shape",
    "traits",
    "presets",
    "off_at_zero",
)


def grid_overrides(grid: dict[str, Any], prefix: str = "") -> list[str]:
    overrides = []
    for key, value in grid.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict):
            overrides += grid_overrides(value, f"{name}.")
        elif is_sweep(name, value):
            overrides.append(f"{name}=" + ",".join(written(item, text=name in PATHS) for item in value))
        else:
            overrides += quote_paths([f"{name}={written(value)}"])
    return overrides


def is_sweep(name: str, value: Any) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return name.rpartition(".")[2] not in LIST_SETTINGS or any(item is None or isinstance(item, list) for item in value)


def written(value: Any, *, text: bool = False) -> str:
    """A YAML value in Hydra's grammar. A string is taken to be in it already, as "0,1,2" is, unless it is `text`."""
    if isinstance(value, list):
        return "[" + ",".join(written(item, text=isinstance(item, str)) for item in value) + "]"
    if value is None:
        return "null"
    return quoted(str(value)) if text else str(value)
