"""Hydra's part: expand overrides into jobs, and compose each job's configuration."""

import difflib
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType, Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from cl_sweeps.errors import SettingError

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf" / "config.yaml").exists() else PACKAGE.parent / "conf"
MAX_JOBS = 100_000
GROUPS = ("method", "addon", "benchmark", "scale", "backbone", "study")
PATHS = ("store", "data.path")


@dataclass(frozen=True)
class Composed:
    overrides: list[str]  # those that apply
    unused: list[str]  # those for strategies that this method does not have
    choices: dict[str, str]  # of each group
    values: dict[str, Any]  # with interpolations resolved
    refers_to_seed: bool


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def quote_paths(overrides: list[str]) -> list[str]:
    """Let a path be typed as it is. Hydra's grammar would refuse accents and brackets, and read 2024 as a number."""

    def quote(override: str) -> str:
        key, _, value = override.partition("=")
        if key not in PATHS or not value or value[0] in "'\"" or value == "null" or "${" in value:
            return override
        paths = [value] if key == "store" or Path(value).expanduser().exists() else value.split(",")
        return f"{key}=" + ",".join(map(quoted, paths))

    return [quote(override) for override in overrides]


@contextmanager
def hydra_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        text = re.split(r"\n+(?:Config search path|See https)", str(error))[0]
        if unknown := re.match(r"Could not override '([^']+)'\.\s+To append", text):
            raise no_such_setting(unknown[1]) from None
        cause = f" ({error.__cause__})" if error.__cause__ and str(error.__cause__) not in text else ""
        raise SettingError(" ".join(f"{text}{cause}".split())) from None


@cache
def declared() -> dict[str, Any]:
    """The names in config.yaml, to two levels, with their defaults."""
    top = cast(dict[str, Any], OmegaConf.to_container(OmegaConf.load(CONF / "config.yaml")))
    inner = {f"{name}.{key}": part[key] for name, part in top.items() if isinstance(part, dict) for key in part}
    return top | inner | dict.fromkeys(GROUPS)


def no_such_setting(name: str) -> SettingError:
    return SettingError(f"There is no setting {name!r}.{suggest(name, list(declared()))} See --help.")


def suggest(typed: str, known: list[str]) -> str:
    return "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(typed, known, n=1))


class Composer:
    def __init__(self, config_dir: str | Path | None = None) -> None:
        """`config_dir` adds the user's own YAML files. Python files in it can be named as `_target_`."""
        search_path = create_config_search_path(str(CONF))
        self.import_paths = [str(Path.cwd())]
        if config_dir is not None:
            folder = Path(config_dir).expanduser().resolve()
            if not folder.is_dir():
                raise SettingError(f"--config-dir {config_dir} is not a folder.")
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="main"))
            self.import_paths.insert(0, str(folder))
        sys.path.extend(path for path in self.import_paths if path not in sys.path)
        version.setbase("1.3")
        GlobalHydra.instance().clear()
        self.hydra = Hydra.create_main_hydra2("cl_sweeps", search_path)
        self.parser = OverridesParser.create(config_loader=self.hydra.config_loader)
        self.parsed: dict[str, Override] = {}
        self.configs: dict[tuple[str, ...], DictConfig] = {}
        self.unseeded: dict[tuple[str, ...], Composed] = {}

    def parse(self, override: str) -> Override:
        if override not in self.parsed:
            try:
                self.parsed[override] = self.parser.parse_overrides([override])[0]
            except HydraException:
                raise SettingError(
                    f"{override!r} cannot be read. Write name=value, or name=a,b,c with no spaces to sweep."
                ) from None
        return self.parsed[override]

    def options(self, group: str) -> list[str]:
        return sorted(set(self.hydra.config_loader.get_group_options(group)))

    def is_folder(self, name: str) -> bool:
        return any(source.is_group(name) for source in self.hydra.config_loader.get_sources())

    def expand(self, overrides: list[str]) -> list[list[str]]:
        """The overrides of each job. Of two with the same key, the later one counts."""
        parsed = list({override.key_or_group: override for override in map(self.parse, overrides)}.values())
        count = 1
        for override in parsed:
            if override.is_interval_sweep():
                raise SettingError(f"{override.input_line}: a sweep is a grid. List the values, or use range().")
            if override.is_range_sweep() and not cast(Any, override.value()).step:
                raise SettingError(f"{override.input_line}: the step of a range cannot be 0.")
            if override.is_discrete_sweep():
                count *= sum(1 for _ in zip(override.sweep_string_iterator(), range(MAX_JOBS + 1), strict=False))
        if count > MAX_JOBS:
            raise SettingError(f"This sweep has more than {MAX_JOBS:,} jobs. Split it into several commands.")
        with hydra_errors():
            return BasicSweeper.split_arguments(parsed, None)[0]

    def load(self, overrides: list[str]) -> DictConfig:
        key = tuple(overrides)
        if key not in self.configs:
            for override in map(self.parse, overrides):
                self.check_choice(override)
            with hydra_errors():
                config = self.hydra.config_loader.load_configuration("config", overrides, RunMode.MULTIRUN)
            for added in (key_of(override) for override in overrides if override.startswith("+")):
                self.check_addition(added, config)
            self.configs[key] = config
        return self.configs[key]

    def check_addition(self, name: str, config: DictConfig) -> None:
        """Hydra lets + add anything. Outside the presets, a new name matters only if something refers to it."""
        if name.rpartition(".")[0] not in ("", "data") or name in declared() or self.options(name.partition("@")[0]):
            return
        if f"${{{name}" not in OmegaConf.to_yaml(config):
            raise no_such_setting(name)

    def check_choice(self, override: Override) -> None:
        group, choice = override.key_or_group, override.value()
        if (
            override.is_delete()
            and group.split(".")[0] in declared()
            and not group.startswith(("strategies.", "hydra."))
        ):
            raise SettingError(f"{group} cannot be removed. Leave it out, or write {group}=null.")
        if group in declared().keys() - GROUPS and self.is_folder(group):
            raise SettingError(f"--config-dir holds a folder named {group}, which hides that setting. Rename it.")
        if isinstance(parts := declared().get(group), dict) and parts and not isinstance(choice, dict):
            raise SettingError(f"{group} is a section. Set one of {', '.join(f'{group}.{part}' for part in parts)}.")
        if group in GROUPS and choice not in (options := self.options(group)):
            raise SettingError(
                f"{group}={override.get_value_element_as_str()} does not exist.{suggest(str(choice), options)} "
                f"Choose from: {', '.join(options)}."
            )

    def compose(self, overrides: list[str]) -> Composed:
        """One job's configuration. The seeds of a condition share the work, unless a setting refers to the seed."""
        seeds = [override for override in overrides if override.startswith("seed=") and "${" not in override]
        rest = tuple(override for override in overrides if override not in seeds)
        if seeds and rest not in self.unseeded:
            self.unseeded[rest] = self.resolve(overrides)
        if not seeds or (shared := self.unseeded[rest]).refers_to_seed:
            return self.resolve(overrides)
        applied = [override for override in overrides if override not in shared.unused]
        values = shared.values | {"seed": self.parse(seeds[-1]).value()}
        return Composed(applied, shared.unused, shared.choices, values, refers_to_seed=False)

    def resolve(self, overrides: list[str]) -> Composed:
        unused = []
        if for_strategies := [override for override in overrides if override.startswith("strategies.")]:
            present = self.load([override for override in overrides if key_of(override) in GROUPS]).strategies
            unused = [override for override in for_strategies if key_of(override).split(".")[1] not in present]
        overrides = [override for override in overrides if override not in unused]
        # Composing takes about 0.1 s, so plain values are set on a configuration that many jobs share.
        config = self.load([override for override in overrides if not self.is_plain_value(override)])
        choices = {group: config.hydra.runtime.choices[group] for group in GROUPS}
        with hydra_errors(), ExitStack() as changes:
            for override in map(self.parse, filter(self.is_plain_value, overrides)):
                changes.enter_context(changed(config, override.key_or_group, override.value()))
            owner = "method" if choices["addon"] == "none" else "addon"
            if config["lambda"] is not None and config[owner]["lambda"] is not None:
                changes.enter_context(changed(config, f"{owner}.lambda", config["lambda"]))
            values = {str(key): plain(config[key]) for key in config if key != "hydra"}
            written = repr([config._get_node(key) for key in values])
        return Composed(overrides, unused, choices, values, bool(re.search(r"\$\{[^}]*seed", written)))

    def is_plain_value(self, override: str) -> bool:
        """Whether it gives a scalar to a setting of config.yaml, or to an argument of a strategy or the backbone."""
        parsed = self.parse(override)
        name = parsed.key_or_group
        if parsed.type != OverrideType.CHANGE or isinstance(parsed.value(), dict | list) or name.startswith("hydra"):
            return False
        if name in declared():
            return name not in GROUPS and not isinstance(declared()[name], dict)
        return re.fullmatch(r"(strategies\.\w+|backbone)\.\w+", name) is not None


@contextmanager
def changed(config: DictConfig, name: str, value: Any) -> Iterator[None]:
    """Change a value for a while: copying a configuration takes longer than resolving it."""
    path, _, key = name.rpartition(".")
    section = OmegaConf.select(config, path)
    if not isinstance(section, DictConfig) or key not in section.keys():  # noqa: SIM118 (`in` skips missing values)
        raise no_such_setting(name)
    before = section._get_node(key)

    def replace(content: Any) -> None:
        with flag_override(section, "struct", False):
            del section[key]
            section[key] = content

    replace(value)
    try:
        yield
    finally:
        replace(before)


def plain(node: Any) -> Any:
    return (
        cast(Any, OmegaConf.to_container(node, resolve=True, throw_on_missing=True))
        if OmegaConf.is_config(node)
        else node
    )
