"""What a strategy sees of one step: named batches, and passes that are computed once however many terms use them."""

from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from cl_sweeps.backbones.network import Network, repeated_statistics
from cl_sweeps.data.bank import Bank
from cl_sweeps.data.scenarios.scenario import Task
from cl_sweeps.data.units import Normalised, Raw, unmarked, within_unit_range
from cl_sweeps.errors import TrainingError
from cl_sweeps.training.cuda.lanes import Lanes
from cl_sweeps.training.cuda.working_weights import working_weights
from cl_sweeps.training.row import STREAM, Row, Shape

ONLY_STREAM = Shape((), (STREAM,), frozenset(), ())


class EmptyBatch(Exception):
    """A memory draw has no rows yet. The term that asked for it is skipped."""


class Stage(Enum):
    OUTSIDE_TRAINING = auto()
    BEFORE_UPDATE = auto()
    AFTER_UPDATE = auto()


@dataclass(frozen=True)
class Batch:
    inputs: Tensor  # `images` as a plain tensor
    labels: Tensor

    @property
    def images(self) -> Tensor:
        """(B, C, H, W), augmented and normalised."""
        return self.inputs.as_subclass(Normalised)


@dataclass(frozen=True)
class Output:
    """One pass of a batch through a network, in float32."""

    features: Tensor
    logits: Tensor
    labels: Tensor
    feedback: Tensor | None


def edits(result: Batch | Output) -> int:
    """How often its tensors have been changed in place, by autograd's own count."""
    return sum(value._version for value in vars(result).values() if value is not None and not value.is_inference())


def autocast(device: torch.device, *, mixed: bool, enabled: bool = True) -> AbstractContextManager[Any]:
    """Mixed precision for the backbone. Weights cast without gradients must not be reused where they are needed."""
    if not mixed:
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=torch.is_grad_enabled())


class Step:
    """One step's named batches, and their passes through networks. Each pass is computed once, whoever asks."""

    def __init__(
        self,
        network: Network,
        bank: Bank,
        task: Task,
        row: Row | dict[str, Tensor],
        shape: Shape = ONLY_STREAM,
        *,
        mixed: bool,
    ) -> None:
        """`mixed` runs the backbone in bfloat16."""
        self.network = network
        self.bank = bank
        self.task = task
        self.row = row
        self.shape = shape
        self.mixed = mixed
        self.device = bank.labels.device
        self.main = shape.main
        self.augmenters = dict(shape.augmenters)
        self.stage = Stage.OUTSIDE_TRAINING
        self.prefers_eval_mode = False  # for the live network, unless `in_mode` says otherwise
        self.lanes = Lanes([])
        self.weights: dict[nn.Module, dict[str, Tensor]] = {}
        self.losses: dict[str, Tensor] = {}  # the weighted terms that have run
        self.shared: dict[str, Tensor] = {}  # for what one term of a strategy computes and another reuses
        self.replaced: dict[str, Tensor] = {}  # columns that take the place of the plan's
        self.vetted: set[str] = set()  # defined batches whose values have been looked at, in this step or earlier
        self.batches: dict[tuple[str, ...], Batch] = {}
        self.hidden: dict[Hashable, Tensor] = {}
        self.outputs: dict[Hashable, Output] = {}
        self.edits: dict[Hashable, int] = {}

    def __getitem__(self, name: str) -> Tensor:
        """This step's values of a plan column, such as "replay.slot"."""
        if name not in self.row:
            raise TrainingError(f"{name!r} was not planned: declare it in the strategy's plan()")
        return self.replaced[name] if name in self.replaced else self.row[name]

    # Batches

    def has(self, name: str) -> bool:
        """Whether a batch has rows. A draw has none while the memory is empty."""
        return (name,) in self.batches or self[f"{name}.index"].shape[0] > 0

    def present(self, names: tuple[str, ...]) -> tuple[str, ...]:
        if found := tuple(name for name in names or self.main if self.has(name)):
            return found
        raise EmptyBatch

    def batch(self, *names: str) -> Batch:
        """The named batches, joined in order, leaving out empty ones. With no name, the main batch."""
        if self.stage is Stage.BEFORE_UPDATE and torch.is_inference_mode_enabled():
            with torch.inference_mode(False):  # a loss may use it later
                return self.batch(*names)
        names = self.present(names)
        if names not in self.batches:
            if len(names) > 1:
                parts = [self.batch(name) for name in names]
                batch = Batch(torch.cat([part.inputs for part in parts]), torch.cat([part.labels for part in parts]))
            else:
                batch = Batch(self.inputs(names[0]), self.bank.labels.index_select(0, self[f"{names[0]}.index"]))
            self.batches[names] = batch
            self.lanes.done(names)
        self.lanes.need(names)
        self.refuse_edits(names, self.batches[names], names)
        return self.batches[names]

    def inputs(self, name: str) -> Tensor:
        if name in self.augmenters:
            images = self.augmenters[name](self, name)
            return self.bank.normaliser(unmarked(images)) if isinstance(images, Raw) else unmarked(images)
        taken = self.bank.take(self[f"{name}.index"])
        return self.bank.inputs(taken, self[f"{name}.view"] if f"{name}.view" in self.row else None)

    def raw(self, name: str) -> Tensor:
        """A planned batch's images as (B, C, H, W) from 0 to 1, un-augmented, for a strategy's own augmentation."""
        return self.bank.raw(self[f"{name}.index"]).as_subclass(Raw)

    def normalise(self, images: Tensor) -> Tensor:
        """Images from 0 to 1, as a network takes them."""
        if isinstance(images, Normalised):
            raise TrainingError("step.normalise() was given images from step.batch(), which are normalised already")
        return self.bank.normaliser(unmarked(images)).as_subclass(Normalised)

    def define(self, name: str, images: Tensor, labels: Tensor, *, normalised: bool | None = None) -> None:
        """Add a batch that a strategy has made itself. Images made from `raw` are normalised here.

        `normalised` says whether they are so already. It is needed only if they come from neither `raw` nor `batch`.
        """
        if (name,) in self.batches or f"{name}.index" in self.row:
            raise TrainingError(f"a batch named {name!r} exists already")
        if images.ndim != 4 or labels.shape[:1] != images.shape[:1]:
            raise TrainingError(
                f"step.define({name!r}) needs images of shape (B, C, H, W) and B labels, "
                f"not {tuple(images.shape)} and {tuple(labels.shape)}"
            )
        if not images.shape[0]:
            raise EmptyBatch
        if normalised is None:
            normalised = self.is_normalised(name, images)
        self.batches[name,] = Batch(unmarked(images) if normalised else self.bank.normaliser(unmarked(images)), labels)

    def is_normalised(self, name: str, images: Tensor) -> bool:
        """Raw images may have been normalised by hand, so their values are looked at: once, since that waits."""
        if isinstance(images, Normalised):
            return True
        if isinstance(images, Raw) and (name in self.vetted or within_unit_range(images)):
            self.vetted.add(name)
            return False
        raise TrainingError(
            f"step.define({name!r}) cannot tell whether its images are normalised. "
            "Pass normalised=False if they run from 0 to 1, or normalised=True if a network can take them as they are"
        )

    def choose(self, name: str, source: str, rows: Tensor) -> None:
        """Give the draw `name` these rows of the draw `source` in place of its own. Call it in `before_step`."""
        if any(name in names for names in self.batches):
            raise TrainingError(f"the draw {name!r} has been read in this step, so it is too late to choose its rows")
        for column in ("index", "slot", "view"):
            if f"{name}.{column}" in self.row:
                self.replaced[f"{name}.{column}"] = self[f"{source}.{column}"].index_select(0, rows)

    # Passes

    def forward(self, *names: str, network: Network | None = None, feedback: Tensor | None = None) -> Output:
        """Pass the named batches through a network together; by default the main batch through the live one.

        Two requests are never merged: under BatchNorm, one joint pass and two separate ones are different methods.
        `feedback` is IDER's second input. Passes that differ only in it share the first half.
        """
        if self.stage is Stage.BEFORE_UPDATE and not torch.is_grad_enabled():
            with torch.inference_mode(False), torch.enable_grad():  # a loss may ask for the same pass later
                output = self.forward(*names, network=network, feedback=feedback)
            return replace(output, features=output.features.detach(), logits=output.logits.detach())
        names = self.present(names)
        network = self.network if network is None else network
        if self.prefers_eval_mode and network is self.network and network.training and not network.mode_is_chosen:
            with network.in_mode(training=False):
                return self.forward(*names, feedback=feedback)
        with_gradient = self.stage is not Stage.OUTSIDE_TRAINING or torch.is_grad_enabled()
        half = network, network.training, with_gradient, names
        whole = half, id(feedback)  # the Output keeps the tensor alive, so no other can get its id
        if whole not in self.outputs:
            batch = self.batch(*names)
            times = 2 if network is self.network and len(names) == 1 and names[0] in self.shape.repeated else 1
            if half not in self.hidden:
                self.hidden[half] = self.run(network.first, batch.inputs, times)
                self.lanes.done(half)
            self.lanes.need(half)
            hidden = self.hidden[half]
            if network.feedback is not None:
                hidden = network.shift(hidden, self.call(network.feedback, network.second_input(feedback, hidden)))
            features = self.run(network.second, hidden, times if feedback is None else 1).float()
            self.outputs[whole] = Output(features, self.call(network.head, features), batch.labels, feedback)
            self.lanes.done(whole)
        self.lanes.need(whole)
        self.refuse_edits(whole, self.outputs[whole], names)
        return self.outputs[whole]

    def refuse_edits(self, key: Hashable, result: Batch | Output, names: tuple[str, ...]) -> None:
        count = edits(result)
        if self.edits.setdefault(key, count) != count:
            call = "batch" if isinstance(result, Batch) else "forward"
            raise TrainingError(
                f"a tensor from step.{call}({', '.join(map(repr, names))}) was changed in place, and all strategies "
                "share it. Change a .clone(), and add new images with step.define()"
            )

    def run(self, half: nn.Module, inputs: Tensor, times: int) -> Tensor:
        """Passes go through a half in the order asked for, even on different lanes: BatchNorm's statistics need it."""
        self.lanes.need(half)
        if self.weights and half not in self.weights:
            self.weights[half] = working_weights(half, cast=self.mixed)
        with autocast(self.device, mixed=self.mixed), repeated_statistics(half, times):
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
        if self.device.type == "cuda":
            for part in self.network.children():
                cast = self.mixed and part in (self.network.first, self.network.second)
                self.weights[part] = working_weights(part, cast=cast)
        # Autocast keeps its own copies until the outermost region ends.
        with autocast(self.device, mixed=self.mixed, enabled=False):
            yield
        self.retired, self.weights = self.weights, {}  # a lane may still be reading them

    @contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        """Passes made inside are forgotten, and so is their effect on the network's running statistics."""
        caches = dict(self.batches), dict(self.hidden), dict(self.outputs), dict(self.edits)
        statistics = [(buffer, buffer.clone()) for buffer in self.network.buffers()]
        with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            yield
        self.batches, self.hidden, self.outputs, self.edits = caches
        for buffer, before in statistics:
            buffer.data.copy_(before)
