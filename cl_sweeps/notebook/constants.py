"""Runs train with the user's files as they are on disk, so `my_module.RATE = 0.1` in a notebook would be lost."""

import ast
from collections import Counter
from pathlib import Path
from types import ModuleType

import psutil

from cl_sweeps.errors import SettingError


def constants(source: str) -> dict[str, object]:
    """The names that a file sets once, at its top level, to a plain value."""
    tree = ast.parse(source)
    stores = Counter(
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    found: dict[str, object] = {}
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Constant):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and stores[target.id] == 1:
                found[target.id] = node.value.value
    return found


def refuse_changed_constants(module: ModuleType | None, path: Path, source: str) -> None:
    """A file that was saved while this process ran is passed over: it may simply be newer than its import."""
    if module is None or Path(module.__file__ or "").resolve() != path:
        return
    if path.stat().st_mtime > psutil.Process().create_time():
        return
    for name, value in constants(source).items():
        live = getattr(module, name, value)
        if repr(live) != repr(value):
            raise SettingError(
                f"{module.__name__}.{name} is {live!r} here, but runs read {path}, where it is {value!r}. "
                "Edit the file, or make it an argument of the strategy."
            )
