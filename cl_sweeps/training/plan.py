"""Every random choice of an epoch, made on the host before the epoch starts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cl_sweeps.errors import TrainingError
from cl_sweeps.memory.base import EMPTY
from cl_sweeps.memory.timeline import Timeline
from cl_sweeps.seeds import generator
from cl_sweeps.training.optimizers import learning_rates

if TYPE_CHECKING:
    from cl_sweeps.training.learner import Learner
    from cl_sweeps.training.step import Step

STREAM = "stream"

# True for the benchmark's crop and flip, False for none, or a function from a step and a batch's name to its images.
Augment = bool | Callable[["Step", str], Tensor]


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
    augmenters: tuple[tuple[str, Callable[[Step, str], Tensor]], ...]


class Row:
    """One step's part of the plan, on the device."""

    def __init__(self, values: Tensor, shape: Shape) -> None:
        self.values = values
        self.fields = {field.name: field for field in shape.fields}

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def __getitem__(self, name: str) -> Tensor:
        field = self.fields[name]
        values = self.values[field.start] if field.scalar else self.values[field.start : field.stop]
        return values.view(torch.float64).float() if field.kind.is_floating_point else values.to(field.kind)


class Plan:
    """Named columns with one row per step. A batch is the columns `<name>.index`, `<name>.view` and `<name>.slot`."""

    def __init__(self, learner: Learner, epoch: int) -> None:
        self.learner = learner
        self.task = learner.task
        self.epoch = epoch
        self.steps = learner.steps_per_epoch
        self.columns: dict[str, np.ndarray] = {}
        self.sizes: dict[str, np.ndarray] = {}
        self.main: tuple[str, ...] = (STREAM,)  # the batches that pass together through the main cross-entropy
        self.repeated: set[str] = set()  # batches whose own pass counts twice in BatchNorm's running statistics
        self.draws: dict[str, tuple[int, Augment]] = {}
        self.augmenters: dict[str, Callable[[Step, str], Tensor]] = {}

        # Indices could reach any image. These are the ones that the learner is entitled to.
        self.allowed = learner.available()
        self.allowed[learner.train_indices] = True

        width = min(learner.settings.batch_size, len(learner.train_indices))
        order = self.random("shuffle").permutation(learner.train_indices)[: self.steps * width]
        stream = np.pad(order, (0, self.steps * width - len(order)), constant_values=EMPTY).reshape(-1, width)
        sizes = (stream != EMPTY).sum(axis=1)
        self.add_batch(STREAM, stream, sizes)

        offered = np.isin(stream, self.task.train, kind="table") & learner.memory.follows_training
        self.timeline = Timeline(learner.memory, np.where(offered, stream, EMPTY), self.random("memory"))
        self.add(f"{STREAM}.slot", self.timeline.write_slots, sizes)  # where each row is stored after its step
        self.add("position", np.arange(self.steps))
        self.add("lr", learning_rates(learner.settings, epoch, self.steps))

    def random(self, purpose: str) -> np.random.Generator:
        """The generator for one purpose in this epoch. Asking again restarts it."""
        return generator(self.learner.settings.seed, "plan", purpose, self.task.number, self.epoch)

    def add(self, name: str, values: np.ndarray, sizes: np.ndarray | None = None) -> None:
        """Numbers of shape (steps,) or (steps, n) that a step reads as `step[name]`, cut to its entry of `sizes`."""
        if values.ndim not in (1, 2) or len(values) != self.steps:
            raise TrainingError(f"plan column {name!r} must have shape (steps,) or (steps, n), not {values.shape}")
        self.columns[name] = values
        if sizes is not None:
            self.sizes[name] = sizes

    def add_batch(
        self, name: str, indices: np.ndarray, sizes: np.ndarray | None = None, *, augment: Augment = True
    ) -> None:
        """A batch of given images, (steps, n), that a step reads as `step.batch(name)`."""
        self.add(f"{name}.index", indices, sizes)
        if not self.allowed[self.images_of(name)].all():
            raise TrainingError(f"batch {name!r} holds images that are in neither the task nor the memory")
        if callable(augment):
            self.augmenters[name] = augment
        elif augment:
            views = self.learner.augmenter.draw_views(indices.shape, self.random(f"{name}.view"))
            self.add(f"{name}.view", views, sizes)

    def images_of(self, name: str) -> np.ndarray:
        """The data set index of every row that a batch has in this epoch."""
        indices, sizes = self.columns[f"{name}.index"], self.sizes.get(f"{name}.index")
        return indices.ravel() if sizes is None else indices[np.arange(indices.shape[1]) < sizes[:, None]]

    def draw(self, name: str, size: int | None = None, *, augment: Augment = True) -> None:
        """A batch of distinct memory slots per step. The same name means the same rows, whoever asks."""
        request = (size or self.learner.settings.replay_size or self.learner.settings.batch_size, augment)
        if name not in self.draws:
            slots, indices, counts = self.timeline.draw(request[0], self.random(f"{name}.slot"))
            self.add_batch(name, indices, counts, augment=augment)
            self.add(f"{name}.slot", slots, counts)
        if self.draws.setdefault(name, request) != request:
            raise TrainingError(f"two strategies ask for different draws under the name {name!r}")

    def pack(self, device: torch.device) -> tuple[Tensor, list[Shape]]:
        """One int64 table for the device, with floats as their bits, and the shape of each step."""
        blocks = [
            (values.astype(np.float64).view(np.int64) if values.dtype.kind == "f" else values.astype(np.int64))
            for values in self.columns.values()
        ]
        table = torch.from_numpy(np.column_stack(blocks)).to(device)
        sizes = [tuple(row) for row in np.column_stack(list(self.sizes.values())).tolist()]
        choices = self.main, frozenset(self.repeated), tuple(self.augmenters.items())
        shapes = {row: Shape(tuple(self.fields(row)), *choices) for row in set(sizes)}
        return table, [shapes[row] for row in sizes]

    def fields(self, sizes: tuple[int, ...]) -> Iterator[Field]:
        used = dict(zip(self.sizes, sizes, strict=True))
        start = 0
        for name, values in self.columns.items():
            width = values[0].size
            kind = {"f": torch.float32, "b": torch.bool}.get(values.dtype.kind, torch.int64)
            yield Field(name, start, start + used.get(name, width), kind, values.ndim == 1)
            start += width
