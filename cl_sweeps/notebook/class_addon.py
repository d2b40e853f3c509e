"""Make an add-on of a Strategy class, by writing into the store the files that a user would have written.

Workers, cluster jobs, resumed sweeps and `load` then find it as they find any other.
"""

import hashlib
import importlib
import inspect
import pickle
import sys
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from cl_sweeps.errors import SettingError
from cl_sweeps.files import atomic, write_json
from cl_sweeps.notebook.live_code import Description, importable, pickled
from cl_sweeps.store.code import CODE_FOLDER, CodeReader
from cl_sweeps.store.versions import latest_class_file
from cl_sweeps.training.strategy import Strategy

FORMAT = 1
LOADER = '''"""A class from a notebook or a script, as it was when it was passed to cl_sweeps.run."""

import pickle
from pathlib import Path

if False:  # Edits to these modules rename its runs.
    pass
{imports}

{name} = pickle.loads(Path(__file__).with_name("{digest}.pickle").read_bytes())
'''


def install(strategy: Any, store: Path) -> Path:
    """Write the class as an add-on of its own name, and return the folder that a Composer finds it in."""
    if not (isinstance(strategy, type) and issubclass(strategy, Strategy)):
        raise SettingError(f"addon={strategy!r} must be a subclass of cl_sweeps.Strategy: the class, not an instance.")
    name = strategy.__name__
    if not (name.isascii() and name[0].isupper()):  # so that it cannot take the place of a method's own strategy
        raise SettingError(f"addon={name}: name the class in ASCII, with a capital first letter.")
    files = {} if importable(strategy) and name == strategy.__qualname__ else copy_of(strategy)
    preset = preset_of(strategy)
    package = (
        "addon_" + hashlib.sha256(repr((FORMAT, name, strategy.__module__, preset, *files)).encode()).hexdigest()[:16]
    )
    target = preset["strategies"][name]["_target_"] = f"{package if files else strategy.__module__}.{name}"
    files[f"addon/{name}.yaml"] = f"# @package _global_\n{yaml.safe_dump(preset)}".encode()
    folder = store / CODE_FOLDER / package
    try:
        (folder / "addon").mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / "lock"):
            for file_name, content in files.items():
                with atomic(folder / file_name) as file:
                    file.write(content)
            write_json(latest_class_file(store, name), {"format": FORMAT, "target": target})
    except OSError as error:
        raise SettingError(f"store={store} cannot be written ({error}). Choose another folder.") from None
    sys.modules.pop(package, None)  # it may have been loaded from another store
    importlib.invalidate_caches()
    return folder


def copy_of(strategy: type) -> dict[str, bytes]:
    """The files of a package that holds the class. One is named by the digest."""
    try:
        described, content = Description(strategy), pickled(strategy)
    except (TypeError, ValueError, RuntimeError, pickle.PicklingError) as error:
        raise SettingError(
            f"addon={strategy.__name__} refers to a variable that cannot be copied to a worker ({error}). "
            "Create that object in the strategy's build()."
        ) from None
    followed = [name for name in sorted(described.modules) if CodeReader().followed_file(name, "__main__")]
    imports = "\n".join(f"    import {name}" for name in followed)
    loader = LOADER.format(imports=imports, name=strategy.__name__, digest=described.digest)
    return {f"{described.digest}.pickle": content, "__init__.py": loader.encode()}


def preset_of(strategy: type) -> dict[str, Any]:
    """`lambda` sets the argument named `weight`. Others are settings too, unless their default is no plain value."""
    spec: dict[str, Any] = {}
    for name, parameter in inspect.signature(strategy).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.default is parameter.empty:
            spec[name] = 1 if name == "weight" else "???"
        elif parameter.default is None or type(parameter.default) in (bool, int, float, str):
            spec[name] = parameter.default
    weight = spec.get("weight")
    if weight is not None:
        spec["weight"] = "${addon.lambda}"
    return {"addon": {"lambda": weight}, "strategies": {strategy.__name__: spec}}
