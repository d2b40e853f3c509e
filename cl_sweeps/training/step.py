"""What a strategy sees of one step: named batches, and passes that are computed once however many terms use them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from cl_sweeps.backbones.network import Network, repeated_statistics
from cl_sweeps.errors import TrainingError
from cl_sweeps.training.plan import STREAM, Row

if TYPE_CHECKING:
    from cl_sweeps.training.learner import Learner


class EmptyBatch(Exception):
    """A memory draw has no rows yet. The term that asked for it is skipped."""


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (B, C, H, W), augmented and normalised
    labels: Tensor


@dataclass(frozen=True)
class Output:
    """One pass of a batch through a network, in float32."""

    network: Network
    features: Tensor
    labels: Tensor
    feedback: Tensor | None

    @cached_property
    def logits(self) -> Tensor:
        return self.network.head(self.features)


class Step:
    def __init__(
        self,
        learner: Learner,
        row: Row | dict[str, Tensor],
        main: tuple[str, ...] = (STREAM,),
        repeated: frozenset[str] = frozenset(),
    ) -> None:
        self.learner = learner
        self.task = learner.task
        self.network = learner.network
        self.row = row
        self.main = main
        self.repeated = repeated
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
                indices, view = self[f"{names[0]}.index"], f"{names[0]}.view"
                pixels = self.learner.pixels.index_select(0, indices)
                images = self.learner.augmenter.apply(pixels, self[view] if view in self.row else None)
                batch = Batch(images, self.learner.labels.index_select(0, indices))
            self.batches[names] = batch
        return self.batches[names]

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
        key = (id(network), names)
        if (*key, id(feedback)) not in self.outputs:
            batch = self.batch(*names)
            times = 2 if network is self.network and len(names) == 1 and names[0] in self.repeated else 1
            with self.learner.autocast():
                if key not in self.hidden:
                    with repeated_statistics(network.first, times):
                        self.hidden[key] = network.first(batch.images)
                with repeated_statistics(network.second, times if feedback is None else 1):
                    features = network.finish(self.hidden[key], feedback)
            self.outputs[*key, id(feedback)] = Output(network, features.float(), batch.labels, feedback)
        return self.outputs[*key, id(feedback)]
