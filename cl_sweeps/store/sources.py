"""Python source files, found and digested without importing them."""

import ast
import hashlib
import sysconfig
from collections.abc import Sequence
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

LIBRARIES = tuple({Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")})


def is_library(path: Path) -> bool:
    return any(map(path.is_relative_to, LIBRARIES)) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def find_module(name: str, folders: Sequence[str] = ()) -> Path | None:
    """A module's source file, in `folders` or else where Python looks. `find_spec` would import its parents."""
    top, *rest = name.split(".")
    try:
        spec = (PathFinder.find_spec(top, list(folders)) or find_spec(top)) if top and top != "__main__" else None
    except ValueError:  # a module that was made in memory
        return None
    for part in rest:
        if spec is None or not spec.submodule_search_locations:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return Path(spec.origin).resolve() if spec and spec.origin and spec.origin.endswith(".py") else None


@lru_cache(maxsize=1024)
def imported_names(source: str, package: str) -> list[str]:
    names: list[str] = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            names += [
                item.value for item in node.args[:1] if isinstance(item, ast.Constant) and isinstance(item.value, str)
            ]
    return names


@lru_cache(maxsize=1024)
def structure(source: str) -> str:
    """A digest of the syntax tree: comments, docstrings, layout and the Python version do not change it."""

    def describe(value: object) -> str:
        if isinstance(value, list):
            return "".join(f"{text}," for text in map(describe, value) if text)
        if not isinstance(value, ast.AST):
            return "" if value is None else ascii(value)
        if isinstance(value, ast.Expr) and isinstance(value.value, ast.Constant):
            return ""
        fields = "".join(f"{name}={text};" for name, field in ast.iter_fields(value) if (text := describe(field)))
        return f"{type(value).__name__}({fields})"

    return hashlib.sha256(describe(ast.parse(source)).encode()).hexdigest()
