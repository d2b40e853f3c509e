"""A digest of the code that trains a run, found without importing it."""

import ast
import hashlib
import sysconfig
import tokenize
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from cl_sweeps.errors import SettingError
from cl_sweeps.parts import path_of
from cl_sweeps.settings import Settings

PACKAGE = Path(__file__).resolve().parents[1]
CORE = (
    "training/**/*.py",
    "memory/*.py",
    "data/augment.py",
    "data/scenarios/*.py",
    "backbones/network.py",
    "metrics.py",
    "seeds.py",
)
CODE_FOLDER = "code"  # of a store: the classes that were passed to `cl_sweeps.run`
OWN_PARTS = ("cl_sweeps.strategies.", "cl_sweeps.backbones.")
LIBRARIES = tuple({Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")})


def targets(settings: Settings) -> tuple[str, ...]:
    return tuple(path_of(spec["_target_"]) for spec in (settings.backbone, *settings.strategies.values()))


class CodeReader:
    """Reads each file once. A worker keeps one reader for life, so its digests are of the code that it imported."""

    def __init__(self) -> None:
        self.sources: dict[Path, str] = {}
        self.digests: dict[tuple[str, ...], str] = {}

    def of(self, settings: Settings) -> str:
        """What names the code that trains a run with these settings."""
        return self.digest(targets(settings))

    def read_core(self) -> None:
        """Call it just before importing the training code."""
        self.digest(())

    def digest(self, names: tuple[str, ...]) -> str:
        """Of the core, the modules of the named objects, and the strategies and user's modules that those import."""
        if names not in self.digests:
            core = [path for pattern in CORE for path in sorted(PACKAGE.glob(pattern))]
            sources = [self.read(path) for path in (*core, *self.modules(names))]
            self.digests[names] = hashlib.sha256("".join(map(structure, sources)).encode()).hexdigest()
        return self.digests[names]

    def modules(self, names: tuple[str, ...]) -> dict[Path, str]:
        """The files beyond the core that count for the named objects, each with its module's name."""
        files: dict[Path, str] = {}
        for name in names:
            module = name.rpartition(".")[0]
            if (path := find_module(module)) is None:
                remedy = "Put its file in this folder or in --config-dir"
                if module == "__main__":
                    remedy = "Pass the class itself: cl_sweeps.run(..., addon=MyStrategy)"
                raise SettingError(f"_target_ {name} was not found. {remedy}.")
            self.follow(module, path, files)
        return files

    def forget(self, paths: Iterable[Path]) -> None:
        """For files that are about to be imported again."""
        self.digests.clear()
        for path in paths:
            self.sources.pop(path, None)

    def read(self, path: Path) -> str:
        if path not in self.sources:
            try:
                with tokenize.open(path) as file:
                    self.sources[path] = file.read()
                structure(self.sources[path])
            except (SyntaxError, UnicodeDecodeError) as error:
                self.sources.pop(path, None)
                raise SettingError(f"{path} is not valid Python: {error}.") from None
        return self.sources[path]

    def follow(self, module: str, path: Path, files: dict[Path, str]) -> None:
        if path in files:
            return
        files[path] = module
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        for name in imported_names(self.read(path), package):
            if found := followed_file(name, module):
                self.follow(name, found, files)


def followed_file(name: str, importer: str) -> Path | None:
    """An imported module's file, if edits to it should rename runs."""
    top = name.partition(".")[0]
    if top == "cl_sweeps":
        return find_module(name) if name.startswith(OWN_PARTS) else None
    if importer.partition(".")[0] == "cl_sweeps":  # all else that it imports is a library, wherever that is installed
        return None
    found = find_module(name)
    return found if found and (top == importer.partition(".")[0] or not is_library(found)) else None


def is_library(path: Path) -> bool:
    return any(map(path.is_relative_to, LIBRARIES)) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def find_module(name: str) -> Path | None:
    """A module's source file. `importlib.util.find_spec` would import its parents, and so torch."""
    top, *rest = name.split(".")
    try:
        spec = find_spec(top) if top and top != "__main__" else None
    except ValueError:  # a module that was made in memory
        return None
    for part in rest:
        if spec is None or not spec.submodule_search_locations:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return Path(spec.origin).resolve() if spec and spec.origin and spec.origin.endswith(".py") else None


def imported_names(source: str, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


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
