"""The grids of a study file, as the overrides that a user would have typed."""

from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from pydantic import ValidationError

from cl_sweeps.config.overrides import PATHS, quote_paths, quoted
from cl_sweeps.config.schema import Study
from cl_sweeps.config.yaml_files import parse, read_text
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import explain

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


def read_study(path: Path) -> Study:
    if not path.is_file():
        raise SettingError(f"study={path} is not a file.")
    try:
        return Study.model_validate(OmegaConf.to_container(parse(path, read_text(path))))
    except ValidationError as error:
        raise SettingError(f"{path} is no study, which lists its runs under `grids:`. {explain(error)}") from None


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
