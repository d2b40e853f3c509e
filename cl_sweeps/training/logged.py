"""Values that strategies and callbacks log, on their way to the next row of the history."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_sweeps.errors import TrainingError

REDUCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": torch.mean,
    "sum": torch.sum,
    "max": torch.max,
    "min": torch.min,
    "last": lambda values: values[-1],
}


def one_number(value: Any, source: str) -> Tensor:
    if not isinstance(value, Tensor | np.ndarray | np.number | np.bool_ | int | float):
        raise TrainingError(f"{source} must be one number, not a {type(value).__name__}")
    number = value.detach() if isinstance(value, Tensor) else torch.tensor(np.asarray(value, dtype=np.float64))
    if number.numel() != 1:
        raise TrainingError(f"{source} must be one number, not of shape {tuple(number.shape)}")
    return number.reshape(()).to(torch.float64, copy=True)


def finite_numbers(values: Any, source: str) -> dict[str, float]:
    """What a hook returns to be logged. Values that are None or not finite are left out: JSON cannot hold them."""
    if values is not None and not isinstance(values, Mapping):
        raise TrainingError(f"{source} must return a dict of numbers by name, not a {type(values).__name__}")
    given = {str(name): value for name, value in (values or {}).items() if value is not None}
    numbers = {name: one_number(value, f"{name!r} of {source}").item() for name, value in given.items()}
    return {name: value for name, value in numbers.items() if math.isfinite(value)}


class Logged:
    """Holds tensors until a row is written, so that logging never waits for the device."""

    def __init__(self) -> None:
        self.values: dict[str, list[Tensor]] = {}
        self.reductions: dict[str, Callable[[Tensor], Tensor]] = {}
        self.calls = 0

    def add(self, name: str, value: Any, reduction: str | Callable[[Tensor], Tensor] = "mean") -> None:
        if not callable(reduction) and reduction not in REDUCTIONS:
            raise TrainingError(f"log({name!r}) has reduce_fx={reduction!r}. Choose from: {', '.join(REDUCTIONS)}")
        self.values.setdefault(name, []).append(one_number(value, f"the value of log({name!r})"))
        self.reductions[name] = reduction if callable(reduction) else REDUCTIONS[reduction]
        self.calls += 1

    def take(self) -> dict[str, float]:
        """Each name's values since the last row, reduced to one."""
        taken, self.values = self.values, {}
        reduced = {
            name: self.reductions[name](torch.stack([value.cpu() for value in values]))
            for name, values in taken.items()
        }
        return finite_numbers(reduced, "log")
