"""What follows from settings that refer to others. `references` has, for each that does, the names it refers to."""

from functools import reduce
from operator import getitem
from typing import Any

from cl_sweeps.config.schema import Layer, undeclared_part
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import flatten

LEFT_TO_PRESETS = (*Layer.model_fields, "buffer", "memory", "optimizer.", "method.")


def weighed_arguments(references: dict[str, list[str]]) -> dict[str, list[str]]:
    """A file declares what its lambda stands for by writing that argument as ${method.lambda} or ${addon.lambda}."""
    weights: dict[str, list[str]] = {"method": [], "addon": []}
    for name, referred in references.items():
        argument = ".".join(name.split(".")[:3])
        if "lambda" in referred and name.startswith("strategies."):
            raise SettingError(f"{name} refers to ${{lambda}}. Write ${{method.lambda}} or ${{addon.lambda}}.")
        for owner, arguments in weights.items():
            if f"{owner}.lambda" in referred and argument not in arguments:
                arguments.append(argument)
    return weights


def check_references(values: dict[str, Any], references: dict[str, list[str]]) -> None:
    """Presets are applied after references are filled in, so a setting that is left to them would read as null."""
    left_open = {name for name, value in flatten(values) if value is None and name.startswith(LEFT_TO_PRESETS)}
    for name, referred in references.items():
        if found := left_open.intersection(referred) - {"method.lambda"}:
            raise SettingError(f"{name} refers to ${{{min(found)}}}, which is not given. Set {min(found)}= too.")


def drop_variables(values: dict[str, Any], references: dict[str, list[str]]) -> None:
    """A name of the user's own is no mistake if a setting refers to it."""
    for name in {undeclared_part(name) for names in references.values() for name in names if name[0] != "."}:
        if name is not None:
            *path, key = name.split(".")
            reduce(getitem, path, values).pop(key, None)
