"""What a strategy sees of one step: named batches, and passes that are computed once however many terms use them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.func import functional_call

from cl_sweeps.backbones.network import Network, repeated_statistics
from cl_sweeps.errors import TrainingError
from cl_sweeps.training.cuda.lanes import Lanes
from cl_sweeps.training.cuda.working_weights import working_weights
from cl_sweeps.training.plan import STREAM, Row, Shape

if TYPE_CHECKING:
    from cl_sweeps.training.learner import Learner

ONLY_STREAM = Shape((), (STREAM,), frozenset(), ())


class EmptyBatch(Exception):
    """A memory draw has no rows yet. The term that asked for it is skipped."""


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (B, C, H, W), augmented and normalised
    labels: Tensor


@dataclass(frozen=True)
class Output:
    """One pass of a batch through a network, in float32."""

    features: Tensor
    logits: Tensor
    labels: Tensor
    feedback: Tensor | None


class Step:
    def __init__(self, learner: Learner, row: Row | dict[str, Tensor], shape: Shape = ONLY_STREAM) -> None:
        self.learner = learner
        self.task = learner.task
        self.network = learner.network
        self.row = row
        self.main = shape.main
        self.repeated = shape.repeated
        self.augmenters = dict(shape.augmenters)
        self.lanes = Lanes([])
        self.weights: dict[nn.Module, dict[str, Tensor]] = {}
        self.losses: dict[str, Tensor] = {}  # the weighted terms that have run
        self.shared: dict[str, Tensor] = {}  # for what one term of a strategy computes and another reuses
        self.batches: dict[tuple[str, ...], Batch] = {}
        self.hidden: dict[tuple[int, tuple[str, ...]], Tensor] = {}
        self.outputs: dict[tuple[int, tuple[str, ...], int], Output] = {}

    def __getitem__(self, name: str) -> Tensor:
        """This step's values of a plan column, such as "replay.slot"."""
        if name not in self.row:
            raise TrainingError(f"{name!r} was not planned: declare it in the strategy's plan()")
        return self.row[name]

    def has(self, name: str) -> bool:
        """Whether a batch has rows. A draw has none while the memory is empty."""
        return (name,) in self.batches or len(self[f"{name}.index"]) > 0

    def present(self, names: tuple[str, ...]) -> tuple[str, ...]:
        if found := tuple(name for name in names or self.main if self.has(name)):
            return found
        raise EmptyBatch

    def batch(self, *names: str) -> Batch:
        """The named batches, joined in order, leaving out empty ones. With no name, the main batch."""
        names = self.present(names)
        if names not in self.batches:
            if len(names) > 1:
                parts = [self.batch(name) for name in names]
                batch = Batch(torch.cat([part.images for part in parts]), torch.cat([part.labels for part in parts]))
            else:
                batch = Batch(self.images(names[0]), self.learner.labels.index_select(0, self[f"{names[0]}.index"]))
            self.batches[names] = batch
            self.lanes.done(names)
        self.lanes.need(names)
        return self.batches[names]

    def images(self, name: str) -> Tensor:
        if name in self.augmenters:
            return self.augmenters[name](self, name)
        pixels = self.learner.pixels.index_select(0, self[f"{name}.index"])
        return self.learner.augmenter.apply(pixels, self[f"{name}.view"] if f"{name}.view" in self.row else None)

    def raw(self, name: str) -> Tensor:
        """A planned batch's images as (B, C, H, W) in [0, 1], for a strategy's own augmentation."""
        return self.learner.pixels.index_select(0, self[f"{name}.index"]).permute(0, 3, 1, 2) / 255

    def define(self, name: str, images: Tensor, labels: Tensor) -> None:
        """Add a batch that a strategy has made itself, from normalised images."""
        if (name,) in self.batches or f"{name}.index" in self.row:
            raise TrainingError(f"a batch named {name!r} exists already")
        self.batches[name,] = Batch(images, labels)

    def forward(self, *names: str, network: Network | None = None, feedback: Tensor | None = None) -> Output:
        """Pass the named batches through a network together; by default the main batch through the live one.

        Two requests are never merged: under BatchNorm, one joint pass and two separate ones are different methods.
        `feedback` is IDER's second input. Passes that differ only in it share the first half.
        """
        names = self.present(names)
        network = self.network if network is None else network
        half, whole = (id(network), names), (id(network), names, id(feedback))
        if whole not in self.outputs:
            batch = self.batch(*names)
            times = 2 if network is self.network and len(names) == 1 and names[0] in self.repeated else 1
            if half not in self.hidden:
                self.hidden[half] = self.run(network.first, batch.images, times)
                self.lanes.done(half)
            self.lanes.need(half)
            hidden = self.hidden[half]
            if network.feedback is not None:
                hidden = network.shift(hidden, self.call(network.feedback, network.second_input(feedback, hidden)))
            features = self.run(network.second, hidden, times if feedback is None else 1).float()
            self.outputs[whole] = Output(features, self.call(network.head, features), batch.labels, feedback)
            self.lanes.done(whole)
        self.lanes.need(whole)
        return self.outputs[whole]

    def run(self, half: nn.Module, inputs: Tensor, times: int) -> Tensor:
        """Passes go through a half in the order asked for, even on different lanes: BatchNorm's statistics need it."""
        self.lanes.need(half)
        if self.weights and half not in self.weights:
            self.weights[half] = working_weights(half, cast=self.learner.mixed)
        with self.learner.autocast(), repeated_statistics(half, times):
            outputs = self.call(half, inputs)
        self.lanes.done(half)
        return outputs

    def call(self, module: nn.Module, inputs: Tensor) -> Tensor:
        if module in self.weights:
            return functional_call(module, self.weights[module], inputs)
        return module(inputs)

    @contextmanager
    def sharing_weights(self) -> Iterator[None]:
        """Convert each weight to bfloat16 once for all the passes made inside."""
        if self.learner.device.type == "cuda":
            for part in self.network.children():
                cast = self.learner.mixed and part in (self.network.first, self.network.second)
                self.weights[part] = working_weights(part, cast=cast)
        with self.learner.autocast(enabled=False):  # autocast keeps its own copies until the outermost region ends
            yield
        self.retired, self.weights = self.weights, {}  # a lane may still be reading them
