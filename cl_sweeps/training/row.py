"""One step's part of a plan: a row of numbers on the device, and its layout on the host."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

STREAM = "stream"

Augmenter = Callable[[Any, str], Tensor]  # from a step and a batch's name to its images


class Field(NamedTuple):
    """Where one column's values lie in a row of the packed table."""

    name: str
    start: int
    stop: int
    kind: torch.dtype
    scalar: bool


@dataclass(frozen=True)
class Shape:
    """All that a step knows on the host. Steps of one shape run the same operations."""

    fields: tuple[Field, ...]
    main: tuple[str, ...]
    repeated: frozenset[str]
    augmenters: tuple[tuple[str, Augmenter], ...]

    @cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}


class Row:
    """The columns of one step, by name."""

    def __init__(self, values: Tensor, shape: Shape) -> None:
        self.values = values
        self.fields = shape.by_name

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def __getitem__(self, name: str) -> Tensor:
        field = self.fields[name]
        values = self.values[field.start] if field.scalar else self.values[field.start : field.stop]
        if field.kind is torch.int64:
            return values
        return values.view(torch.float64).float() if field.kind.is_floating_point else values.to(field.kind)
