"""Every random choice of an epoch, made on the host before the epoch starts."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from cl_sweeps.data.bank import ImageBank
from cl_sweeps.data.scenarios.scenario import Task
from cl_sweeps.errors import TrainingError
from cl_sweeps.memory.base import EMPTY, Memory
from cl_sweeps.memory.timeline import Timeline
from cl_sweeps.seeds import generator
from cl_sweeps.settings import Settings
from cl_sweeps.training.optimizers import learning_rates
from cl_sweeps.training.row import STREAM, Augmenter, Field, Shape

# True for the benchmark's crop and flip, False for none, or a function that makes the batch's images.
Augment = bool | Augmenter


def batch_sizes(images: int, settings: Settings) -> np.ndarray:
    """The size of each stream batch of an epoch."""
    whole, rest = divmod(images, settings.batch_size)
    if not rest or (settings.drop_last and whole):
        return np.full(whole, settings.batch_size)
    if settings.even_batches:
        smaller, larger_count = divmod(images, whole + 1)
        return smaller + (np.arange(whole + 1) < larger_count)
    return np.append(np.full(whole, settings.batch_size), rest)


class Plan:
    """Named columns with one row per step. A batch is the columns `<name>.index`, `<name>.view` and `<name>.slot`."""

    def __init__(
        self,
        settings: Settings,
        task: Task,
        epoch: int,
        train_indices: np.ndarray,
        *,
        bank: ImageBank,
        memory: Memory,
        permit: Callable[[np.ndarray, str], None],
    ) -> None:
        """`permit` raises for images that the learner is not entitled to."""
        self.settings = settings
        self.task = task
        self.epoch = epoch
        self.bank = bank
        self.memory = memory  # as it is when the epoch starts
        self.permit = permit
        self.columns: dict[str, np.ndarray] = {}
        self.sizes: dict[str, np.ndarray] = {}
        self.main: tuple[str, ...] = (STREAM,)  # the batches that pass together through the main cross-entropy
        self.repeated: set[str] = set()  # batches whose own pass counts twice in BatchNorm's running statistics
        self.draws: dict[str, tuple[int, Augment]] = {}
        self.augmenters: dict[str, Augmenter] = {}

        sizes = batch_sizes(len(train_indices), settings)
        used = np.arange(sizes.max()) < sizes[:, None]
        stream = np.full(used.shape, EMPTY)
        stream[used] = self.random("shuffle").permutation(train_indices)[: sizes.sum()]
        updates = settings.updates_per_batch
        stream, sizes = stream.repeat(updates, axis=0), sizes.repeat(updates)
        self.steps = len(sizes)
        self.add(f"{STREAM}.index", stream, sizes)
        self.add_views(STREAM, augment=True)

        offered = np.isin(stream, task.train, kind="table") & memory.follows_training
        offered[np.arange(self.steps) % updates < updates - 1] = False  # a batch is offered after its last update
        self.timeline = Timeline(memory, np.where(offered, stream, EMPTY), self.random("memory"))
        self.add(f"{STREAM}.slot", self.timeline.write_slots, sizes)  # where each row is stored after its step
        self.add("position", np.arange(self.steps))
        self.add("lr", learning_rates(settings, epoch, self.steps))

    @property
    def rates(self) -> np.ndarray:
        """The learning rate at each step. A strategy with a schedule of its own changes it."""
        return self.columns["lr"]

    @rates.setter
    def rates(self, values: np.ndarray | float) -> None:
        self.columns["lr"] = np.full(self.steps, values, dtype=np.float64)

    def random(self, purpose: str) -> np.random.Generator:
        """The generator for one purpose in this epoch. Asking again restarts it."""
        return generator(self.settings.seed, "plan", purpose, self.task.number, self.epoch)

    def add(self, name: str, values: np.ndarray, sizes: np.ndarray | None = None) -> None:
        """Numbers of shape (steps,) or (steps, n) that a step reads as `step[name]`, cut to its entry of `sizes`."""
        values = np.asarray(values)
        if values.ndim not in (1, 2) or len(values) != self.steps:
            raise TrainingError(f"plan column {name!r} must have shape (steps,) or (steps, n), not {values.shape}")
        if name in self.columns and not np.array_equal(values, self.columns[name]):
            remedy = "Set plan.rates instead" if name == "lr" else "Choose another name"
            raise TrainingError(f"the plan has a column named {name!r} already. {remedy}")
        self.columns[name] = values
        if sizes is not None:
            self.sizes[name] = sizes

    def add_batch(
        self, name: str, indices: np.ndarray, sizes: np.ndarray | None = None, *, augment: Augment = True
    ) -> None:
        """A batch of given images, (steps, n), that a step reads as `step.batch(name)`."""
        self.add(f"{name}.index", indices, sizes)
        self.permit(self.images_of(name), f"batch {name!r}")
        self.add_views(name, augment=augment)

    def add_views(self, name: str, *, augment: Augment) -> None:
        if callable(augment):
            self.augmenters[name] = augment
        elif augment:
            views = self.bank.draw_views(self.columns[f"{name}.index"].shape, self.random(f"{name}.view"))
            self.add(f"{name}.view", views, self.sizes.get(f"{name}.index"))

    def images_of(self, name: str) -> np.ndarray:
        """The data set index of every row that a batch has in this epoch."""
        indices, sizes = self.columns[f"{name}.index"], self.sizes.get(f"{name}.index")
        return indices.ravel() if sizes is None else indices[np.arange(indices.shape[1]) < sizes[:, None]]

    def draw(self, name: str, size: int | None = None, *, augment: Augment = True) -> None:
        """A batch of distinct memory slots per step. The same name means the same rows, whoever asks."""
        request = (size or self.settings.replay_size or self.settings.batch_size, augment)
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
