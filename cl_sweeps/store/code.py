"""What names the code behind a run: a revision for each shipped part, and a digest for other code."""

import hashlib
import re
import tokenize
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from cl_sweeps import parts
from cl_sweeps.errors import SettingError
from cl_sweeps.files import read_json
from cl_sweeps.parts import CORE, PACKAGE
from cl_sweeps.settings import Settings
from cl_sweeps.store.sources import find_module, imported_names, is_library, structure

Code = dict[str, int | str]  # for each part, its revision or else a digest

# The code that every run depends on. What reads the data is not here, since the data counts by its content.
CORE_FILES = (
    "training/**/*.py",
    "memory/base.py",
    "memory/timeline.py",
    "data/augment.py",
    "data/bank.py",
    "data/feature_bank.py",
    "data/levels.py",
    "data/splits.py",
    "data/scenarios/*.py",
    "data/units.py",
    "backbones/network.py",
    "backbones/whole.py",
    "sweep/continuation.py",
    "metrics.py",
    "seeds.py",
)
PART_PACKAGES = ("cl_sweeps.strategies.", "cl_sweeps.backbones.", "cl_sweeps.memory.")
FRAMEWORKS = ("torch", "torchvision", "timm", "lightning", "pytorch_lightning")  # like any library, they name no run
CODE_FOLDER = "code"  # of a store: the classes that were passed to `cl_sweeps.run`
DIGESTS = PACKAGE / "digests.json"


@cache
def released_digests() -> dict[str, str]:
    """Of each shipped part's source, as `make digests` found it."""
    return read_json(DIGESTS)


def part_names(settings: Mapping[str, Any]) -> list[str]:
    """The parts that a run's settings name: shipped ones by their short names, and others by their dotted paths."""
    specs = (settings["backbone"], *settings["strategies"].values(), *settings.get("callbacks", {}).values())
    names = [spec["_target_"] for spec in specs]
    return [*names, settings["memory"]] if settings["memory"] else names


class CodeReader:
    """Reads each file once. A worker keeps one reader for life, so its digests are of the code that it imported."""

    def __init__(self, folders: Sequence[str] = ()) -> None:
        """`folders` are searched for the user's modules, before the places where Python looks."""
        self.folders = folders
        self.sources: dict[Path, str] = {}
        self.versions: dict[str, Code] = {}
        self.core = [path for pattern in CORE_FILES for path in sorted(PACKAGE.glob(pattern))]

    def of(self, settings: Settings) -> Code:
        code: Code = {}
        for name in (CORE, *self.names(settings)):
            code |= self.version(name)
        return code

    def names(self, settings: Settings) -> list[str]:
        """A run's parts, and the user's own code that their arguments name by a dotted path."""
        plain = settings.plain()
        arguments = [plain[section] for section in ("backbone", "strategies", "callbacks", "memory_options")]
        paths = re.findall(r"'([A-Za-z_]\w*(?:\.\w+)+)'", repr(arguments))
        own = [path for path in paths if self.followed_file(path.rpartition(".")[0], "__main__")]
        return list(dict.fromkeys([*part_names(plain), *own]))

    def read_core(self) -> None:
        """Call it just before importing the training code."""
        self.version(CORE)

    def version(self, name: str) -> Code:
        """A part's entry. For the user's own, also those of the shipped parts that it imports from."""
        if name not in self.versions:
            if name in parts.shipped():
                released = self.digest(name) == released_digests().get(name)
                self.versions[name] = {name: parts.shipped()[name].revision if released else self.digest(name)}
            else:
                self.versions[name] = {name: self.digest(name)} | self.borrowed(name)
        return self.versions[name]

    def digest(self, name: str) -> str:
        files = self.core if name == CORE else self.files(name) if name in parts.shipped() else self.own_files(name)
        return hashlib.sha256("".join(structure(self.read(path)) for path in files).encode()).hexdigest()[:12]

    def borrowed(self, name: str) -> Code:
        imported = self.files(name).keys() - self.own_files(name).keys()
        code: Code = {}
        for part in parts.shipped() if imported else ():
            if part != CORE and imported & self.files(part).keys():
                code |= self.version(part)
        return code

    def own_files(self, name: str) -> dict[Path, str]:
        return {path: module for path, module in self.files(name).items() if not module.startswith("cl_sweeps.")}

    def files(self, name: str) -> dict[Path, str]:
        """The file that defines a part and those that it imports, apart from the core. Each has its module's name."""
        module = parts.path_of(name).rpartition(".")[0]
        if module.partition(".")[0] in FRAMEWORKS:
            return {}
        if (path := find_module(module, self.folders)) is None:
            remedy = "Put its file in this folder or in --config-dir"
            if module == "__main__":
                remedy = "Put it in a file, or pass a strategy's class itself: cl_sweeps.run(..., addon=MyStrategy)"
            elif module.startswith("cl_sweeps."):
                remedy = "Shipped parts have short names, such as icf: see them with --cfg job"
            raise SettingError(f"_target_ {name} was not found. {remedy}.")
        files: dict[Path, str] = {}
        self.follow(module, path, files)
        return files

    def follow(self, module: str, path: Path, files: dict[Path, str]) -> None:
        if path in files or path in self.core:
            return
        files[path] = module
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        for name in imported_names(self.read(path), package):
            if found := self.followed_file(name, module):
                self.follow(name, found, files)

    def followed_file(self, name: str, importer: str) -> Path | None:
        """An imported module's file, if edits to it should rename runs."""
        top, importers_top = name.partition(".")[0], importer.partition(".")[0]
        if top == "cl_sweeps":
            return find_module(name) if name.startswith(PART_PACKAGES) else None
        if importers_top == "cl_sweeps":  # all else that it imports is a library, wherever that is installed
            return None
        found = find_module(name, self.folders)
        return found if found and (top == importers_top or not is_library(found)) else None

    def read(self, path: Path) -> str:
        if path not in self.sources:
            try:
                with tokenize.open(path) as file:
                    source = file.read()
                structure(source)
            except (SyntaxError, UnicodeDecodeError) as error:
                raise SettingError(f"{path} is not valid Python: {error}.") from None
            self.sources[path] = source
        return self.sources[path]

    def forget(self, paths: Iterable[Path]) -> None:
        """For files that are about to be imported again."""
        self.versions.clear()
        for path in paths:
            self.sources.pop(path, None)
