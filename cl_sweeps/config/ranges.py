"""The values that a search may try for one setting, from Hydra's words for them: `tag(log, interval(0.01, 1))`."""

import math
from itertools import islice
from typing import Any, cast

from hydra.core.override_parser.types import IntervalSweep, Override, QuotedString

from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Model

Values = dict[str, Any]  # of one trial, by typed name

MAX_CHOICES = 1000
COUNTS = ("epochs", "memory_epochs", "batch_size", "replay_size", "updates_per_batch")  # whole without int()


class Dimension(Model):
    """The values that one setting may take: an interval, or else a list of choices."""

    low: float | None = None
    high: float | None = None
    log: bool = False
    whole: bool = False  # whether only integers count
    choices: list[Any] | None = None

    @property
    def ends(self) -> tuple[float, float]:
        assert self.low is not None and self.high is not None
        return (int(self.low), int(self.high)) if self.whole else (self.low, self.high)

    def extremes(self) -> list[Any]:
        """If a run accepts these values, it accepts all."""
        return self.choices or list(self.ends)

    def position(self, value: float) -> float:
        """Where a value lies in the interval, from 0 to 1."""
        low, high, value = (math.log(one) if self.log else one for one in (*self.ends, value))
        return (value - low) / (high - low)

    def holds(self, value: Any) -> bool:
        if self.choices is not None:
            return value in self.choices
        return is_number(value) and self.ends[0] <= value <= self.ends[1] and (not self.whole or value == int(value))

    def __str__(self) -> str:
        if self.choices is not None:
            return " or ".join(map(str, self.choices))
        return f"{self.low:g} to {self.high:g}{', log' if self.log else ''}"


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_range(override: Override) -> bool:
    """Whether it is for a search, and not for the grid."""
    return override.is_interval_sweep() or (
        override.is_sweep_override() and "search" in getattr(override.value(), "tags", ())
    )


def is_relative(override: Override) -> bool:
    return "relative" in getattr(override.value(), "tags", ())


def dimension_of(override: Override, preset: Any) -> Dimension:
    """`preset` is the setting's value without a search, of which a `relative` interval gives multiples."""
    sweep, line = override.value(), override.input_line
    if not override.is_sweep_override():
        raise SettingError(f"{line} is no range. Write interval(0.1, 1), tag(log, interval(0.01, 1)) or choice(a, b).")
    known = ("search", "log", "relative") if isinstance(sweep, IntervalSweep) else ("search",)
    if unknown := sorted(set(getattr(sweep, "tags", ())) - set(known)):
        raise SettingError(f"{line}: the tag {unknown[0]} means nothing here. Choose from: {', '.join(known)}.")
    if not isinstance(sweep, IntervalSweep):
        return Dimension(choices=choices_of(override))

    low, high, log = cast(float, sweep.start), cast(float, sweep.end), "log" in sweep.tags
    whole = isinstance(low, int) or override.key_or_group in COUNTS
    if not -math.inf < low < high < math.inf:
        raise SettingError(f"{line}: an interval needs two finite numbers, the smaller one first.")
    if is_relative(override):
        if not is_number(preset) or preset <= 0:
            raise SettingError(f"{line}: relative means multiples of the preset, which is {preset}. Leave the tag out.")
        low, high = (float(f"{end * preset:.12g}") for end in (low, high))
    if log and low <= 0:
        raise SettingError(f"{line}: an interval with the tag log must lie above 0.")
    if whole:
        low, high = math.ceil(low), math.floor(high)
        if low >= high:
            raise SettingError(f"{line} holds fewer than two whole numbers. Widen it.")
    return Dimension(low=float(low), high=float(high), log=log, whole=whole)


def choices_of(override: Override) -> list[Any]:
    listed = islice(override.sweep_iterator(), MAX_CHOICES + 1)
    choices = [one.text if isinstance(one, QuotedString) else one for one in listed]
    if not all(isinstance(one, int | float | str) for one in choices):
        raise SettingError(f"{override.input_line}: a search chooses among numbers, words, true and false.")
    if not 2 <= len(set(choices)) <= MAX_CHOICES:
        raise SettingError(f"{override.input_line}: give from 2 to {MAX_CHOICES:,} choices.")
    return list(dict.fromkeys(choices))
