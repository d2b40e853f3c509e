"""Settings as they are typed, `name=value` or `name=a,b,c`, and the grid of jobs that they span."""

from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any, cast

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from cl_sweeps.config.ranges import is_range
from cl_sweeps.config.schema import declared
from cl_sweeps.errors import SettingError

EXPERIMENT = "experiment"
MAX_JOBS = 100_000
PATHS = ("store", "data.path", "data.labels", "encoder", "start_from")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def with_right_prefix(override: str) -> str:
    """Hydra wants a + before an experiment, and none before a setting that exists. Users need not know which."""
    if override.startswith("~"):
        return override
    if key_of(override) == EXPERIMENT:
        return "+" + override.lstrip("+")
    return override.lstrip("+") if key_of(override) in declared() else override


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def is_study_file(override: str) -> bool:
    """As in study=winners.yaml: a path, where `study=icf` is the name of a file in a config folder."""
    return override.startswith("study=") and override.rstrip("'\"").endswith((".yaml", ".yml"))


def quote_paths(overrides: list[str]) -> list[str]:
    """Let a path be typed as it is. Hydra's grammar would refuse accents and brackets, and read 2024 as a number."""

    def quote(override: str) -> str:
        key, _, value = override.partition("=")
        if is_study_file(override) and value[0] not in "'\"":
            return f"{key}={quoted(value)}"
        if key not in PATHS or not value or value[0] in "'\"" or value == "null" or "${" in value:
            return override
        paths = [value] if key == "store" or Path(value).expanduser().exists() else value.split(",")
        return f"{key}=" + ",".join(map(quoted, paths))

    return [quote(override) for override in overrides]


class Grammar:
    """Hydra's, with each text parsed once."""

    def __init__(self, loader: ConfigLoader) -> None:
        self.parser = OverridesParser.create(config_loader=loader)
        self.parsed: dict[str, Override] = {}

    def parse(self, override: str) -> Override:
        if override not in self.parsed:
            try:
                self.parsed[override] = self.parser.parse_overrides([override])[0]
            except HydraException:
                raise SettingError(
                    f"{override!r} cannot be read. Write name=value, or name=a,b,c with no spaces to sweep."
                ) from None
        return self.parsed[override]

    def expand(self, overrides: list[str]) -> list[list[str]]:
        """The overrides of each job. Of two with the same key, the later one counts."""
        last = {override.key_or_group: override for override in map(self.parse, overrides)}
        axes = [choices_of(override) for override in last.values()]
        if prod(map(len, axes)) > MAX_JOBS:
            raise SettingError(f"This sweep has more than {MAX_JOBS:,} jobs. Split it into several commands.")
        return [list(job) for job in product(*axes)]


def choices_of(override: Override) -> list[str]:
    key = override.get_key_element()
    if override.is_range_sweep() and not cast(Any, override.value()).step:
        raise SettingError(f"{override.input_line}: the step of a range cannot be 0.")
    if is_range(override):  # a search takes it whole
        return [str(override.input_line)]
    if override.is_sweep_override():
        return [f"{key}={value}" for value in islice(override.sweep_string_iterator(), MAX_JOBS + 1)]
    return [f"{key}={override.get_value_element_as_str()}"]
