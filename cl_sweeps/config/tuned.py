"""Tables of tuned values, such as {default: 0.1, cifar10: {200: 0.1, 500: 0.2}}. The key `default` makes one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cl_sweeps.config.schema import suggest
from cl_sweeps.errors import SettingError

DEFAULT = "default"


@dataclass(frozen=True)
class Tuned:
    keys: list[str]  # the scale, then the benchmark's presets: the first that a table has is read
    buffer: int
    known_keys: Callable[[], list[str]]  # of all scales and benchmarks

    def look_up(self, value: Any, name: str) -> Any:
        """A value, with each table in it replaced by its entry."""
        if not isinstance(value, dict):
            return value
        if DEFAULT not in value:
            return {key: self.look_up(item, f"{name}.{key}") for key, item in value.items()}
        for key in value:
            if key not in (DEFAULT, *self.keys) and key not in self.known_keys():
                raise SettingError(
                    f"The table of {name} has an entry {key!r}, which is neither a scale nor among any benchmark's "
                    f"presets.{suggest(str(key), self.known_keys())}"
                )
        entry = value[next(key for key in (*self.keys, DEFAULT) if key in value)]
        if isinstance(entry, dict) and entry and all(isinstance(size, int) for size in entry):
            entry = entry[min(sorted(entry), key=lambda size: abs(size - self.buffer))]
        return self.look_up(entry, name)
