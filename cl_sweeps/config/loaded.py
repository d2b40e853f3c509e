"""A configuration as Hydra composed it, and Hydra's errors in our words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from cl_sweeps.config.schema import declared, suggest_setting
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import flatten

REFERENCE = re.compile(r"\$\{\s*([\w.]+)\s*\}")


@dataclass(frozen=True)
class Loaded:
    """What Hydra composed. That takes about 0.1 s, so jobs that differ only in plain values share it."""

    tree: DictConfig
    written: dict[str, Any]  # the same, before references are filled in
    choices: dict[str, str]

    @contextmanager
    def changed(self, name: str, value: Any) -> Iterator[None]:
        """Change a value for a while: copying the tree takes longer than resolving it."""
        *path, key = name.split(".")
        try:
            section = reduce(getitem, path, self.written)
            before = section.get(key) if name in declared() else section[key]
        except (KeyError, TypeError, AttributeError):
            raise UnknownSetting(name) from None
        node = reduce(getitem, path, self.tree)

        def put(content: Any) -> None:
            section[key] = content
            with flag_override(node, "struct", False):
                if key in node.keys():  # noqa: SIM118 (`in` skips missing values)
                    del node[key]  # or a table would be merged with its replacement
                node[key] = content

        put(value)
        try:
            yield
        finally:
            put(before)

    def values(self) -> dict[str, Any]:
        """With references filled in, but for those of a study's grids, which are for the jobs that they make."""
        return {key: plain(self.tree[key]) for key in self.written if key != "study"} | {"study": self.written["study"]}

    def references(self) -> dict[str, list[str]]:
        """For each value that refers to other settings, their names."""
        written = flatten({key: value for key, value in self.written.items() if key != "study"})
        return {name: found for name, value in written if (found := REFERENCE.findall(str(value)))}


class UnknownSetting(SettingError):
    def __init__(self, name: str, file: Path | None = None) -> None:
        place = f"{file}: there" if file else "There"
        super().__init__(f"{place} is no setting {name!r}.{suggest_setting(name)} See --help.")


@contextmanager
def hydra_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        text = re.split(r"\n+(?:Config search path|See https)", str(error))[0]
        if unknown := re.match(r"Could not override '([^']+)'\.\s+To append", text):
            raise UnknownSetting(unknown[1]) from None
        if "HydraConfig was not set" in text:
            raise SettingError(
                "${hydra:...} cannot be used: settings are read before any job starts. "
                "Refer to a setting, as in ${seed}, or to a variable, as in ${oc.env:PWD}."
            ) from None
        cause = f" ({error.__cause__})" if error.__cause__ and str(error.__cause__) not in text else ""
        raise SettingError(" ".join(f"{text}{cause}".split())) from None


def plain(node: Any) -> Any:
    if not OmegaConf.is_config(node):
        return node
    return OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
