"""The parts that ship with the package, by their stable names. Any other part is named by its dotted path."""

import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

PACKAGE = Path(__file__).resolve().parent
# The folder that holds conf, docs and examples: the package itself once installed, or else the checkout.
SHIPPED = PACKAGE if (PACKAGE / "conf" / "config.yaml").exists() else PACKAGE.parent
CORE = "core"


@dataclass(frozen=True)
class Part:
    kind: str  # core, strategy, backbone or memory
    revision: int
    path: str = ""  # of its class or function, inside the package


@cache
def shipped() -> dict[str, Part]:
    kinds = yaml.safe_load((PACKAGE / "parts.yaml").read_bytes())
    return {name: Part(kind, **fields) for kind, parts in kinds.items() for name, fields in parts.items()}


def names(kind: str) -> list[str]:
    return [name for name, part in shipped().items() if part.kind == kind]


def path_of(name: str) -> str:
    """The dotted path to import a part from."""
    return f"cl_sweeps.{shipped()[name].path}" if name in shipped() else name


def name_of(path: str) -> str:
    """The inverse of `path_of`. A shipped class or function is known by its own name, whichever file holds it."""
    by_own_name = {part.path.rpartition(".")[2]: name for name, part in shipped().items()}
    return by_own_name.get(path.rpartition(".")[2], path) if path.startswith("cl_sweeps.") else path


def import_first_from(folders: list[str]) -> None:
    """Put the user's folders in front, or a module of the same name in an earlier call's folder would be imported."""
    sys.path[:] = dict.fromkeys([*folders, *sys.path])
