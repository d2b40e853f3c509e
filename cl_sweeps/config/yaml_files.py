"""Folders of YAML files, as Hydra reads them for us.

Hydra's own reader sees `# @package` only on a file's very first lines. Below a comment, a `---` or a byte-order mark
it is missed, and the file's settings land where nothing reads them.
"""

import re
from pathlib import Path
from typing import Any, cast

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from cl_sweeps.config.schema import GROUPS, declared
from cl_sweeps.errors import SettingError

PACKAGE_LINE = re.compile(r"^\s*#\s*@package\s+(\S+)", re.IGNORECASE | re.MULTILINE)
GLOBAL = "_global_"
SECTIONS = {"method", "addon", "strategies"}  # a file that has one of these is written from the top level


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SettingError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse(path: Path, text: str) -> DictConfig:
    try:
        content = OmegaConf.create(text)
    except (YAMLError, OmegaConfBaseException) as error:
        raise SettingError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except AssertionError:  # OmegaConf's answer to a lone number
        content = None
    if not isinstance(content, DictConfig):
        raise SettingError(f"{path} must hold lines of the form name: value, not a list or one value.")
    return content


def package_of(name: str, text: str, content: DictConfig) -> str | None:
    """Where a file's settings go. None is Hydra's default: under the name of its folder."""
    if declared := PACKAGE_LINE.search(text):
        if name.startswith("study/") and "grids" in content:
            return None
        return declared[1].lower().replace("_group_", name.partition("/")[0])
    if name.startswith("experiment/") or (name.startswith(("method/", "addon/")) and SECTIONS & content.keys()):
        return GLOBAL
    return None


def as_if_typed(content: DictConfig) -> DictConfig:
    """An experiment may say `method: derpp` and `optimizer.name: adam`, as a command would."""
    written = cast(dict[str, Any], OmegaConf.to_container(content))
    choices = [{f"override /{group}": written.pop(group)} for group in GROUPS if isinstance(written.get(group), str)]
    typed = OmegaConf.create({"defaults": [*written.pop("defaults", []), *choices]})
    for name, value in written.items():
        OmegaConf.update(typed, str(name), value)
    return typed


class YamlFolder(ConfigSource):
    @staticmethod
    def scheme() -> str:
        return "cl_sweeps"

    def file(self, config_path: str) -> Path:
        return Path(self.path, config_path.removesuffix(".yaml") + ".yaml")

    def load_config(self, config_path: str) -> ConfigResult:
        path = self.file(config_path)
        text = read_text(path)
        content = parse(path, text)
        if config_path.startswith("experiment/"):
            content = as_if_typed(content)
        return ConfigResult(
            self.provider, self.full_path(), content, {"package": package_of(config_path, text, content)}
        )

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        """A folder named data or report, say, must not hide the setting of that name."""
        is_setting = config_path in declared() and config_path not in GROUPS
        return not is_setting and Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self.file(config_path).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        entries = [entry for entry in Path(self.path, config_path).iterdir() if not entry.name.startswith((".", "__"))]
        groups = [entry.name for entry in entries if entry.is_dir()]
        configs = [entry.stem for entry in entries if entry.suffix == ".yaml"]
        return sorted({ObjectType.GROUP: groups, ObjectType.CONFIG: configs, None: groups + configs}[results_filter])
