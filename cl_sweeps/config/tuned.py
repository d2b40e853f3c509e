"""Tables of tuned values, such as {default: 0.1, cifar10: {200: 0.1, 500: 0.2}}. The key `default` makes one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cl_sweeps.config.schema import suggest
from cl_sweeps.errors import SettingError

DEFAULT = "default"


@dataclass(frozen=True)
class Tuned:
    keys: list[str]  # the scale, the benchmark, then its presets: the first that a table has is read
    buffer: int
    known_keys: Callable[[], list[str]]  # of all scales and benchmarks

    def look_up(self, value: Any, name: str) -> Any:
        """A value, with each table in it replaced by its entry."""
        if not isinstance(value, dict):
            return value
        if by_buffer(value) and not name.startswith("strategies."):  # only a strategy's argument can be a mapping
            return self.nearest(value)
        if DEFAULT not in value:
            return {key: self.look_up(item, f"{name}.{key}") for key, item in value.items()}
        for key in value:
            if isinstance(key, int):
                raise SettingError(
                    f"The table of {name} is by benchmark. Write buffers as {{default: {{{key}: ...}}}}."
                )
            if key not in (DEFAULT, *self.keys) and key not in self.known_keys():
                raise SettingError(
                    f"The table of {name} has an entry {key!r}, which is neither a scale nor among any benchmark's "
                    f"presets.{suggest(str(key), self.known_keys())}"
                )
        entry = value[next(key for key in (*self.keys, DEFAULT) if key in value)]
        return self.look_up(self.nearest(entry) if by_buffer(entry) else entry, name)

    def nearest(self, entries: dict[int, Any]) -> Any:
        return entries[min(sorted(entries), key=lambda size: abs(size - self.buffer))]


def by_buffer(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(isinstance(key, int) for key in value)
