"""State that `state_dict` does not hold: plain attributes, modes, frozen parameters and callbacks' own state.

Numbers, texts, tensors, arrays, and lists, tuples, sets and dicts of those are saved. Whatever else has changed since
the run was built is named, so that no checkpoint is written that would resume to another result.
"""

import hashlib
import inspect
import io
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback
from torch import Tensor, nn

from cl_sweeps.backbones.network import Network
from cl_sweeps.data.units import unmarked
from cl_sweeps.training.hooks import overrides
from cl_sweeps.training.learner import Learner

SCALARS = (type(None), bool, int, float, str)
CONTAINERS = {"list": list, "tuple": tuple, "set": set}
BOOKKEEPING = {*vars(nn.Module()), "log", "log_dict"}
MEMORY_OWN = {"scenario", "labels", "indices", "offered"}  # the checkpoint has those that change


def pack(value: Any, registered: set[int], device: torch.device) -> Any:
    """`value` in the types that `weights_only` reads. TypeError if `unpack` would not give the same back."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, Tensor):
        is_view_of_state = value.untyped_storage().data_ptr() in registered
        if not is_view_of_state and not value.requires_grad and value.device == device:
            return ["tensor", unmarked(value).cpu()]
    elif type(value) is np.ndarray or isinstance(value, np.generic):
        return ["array" if isinstance(value, np.ndarray) else "number", torch.from_numpy(np.array(value))]
    elif type(value) is dict:
        return ["dict", [pack(pair, registered, device) for pair in value.items()]]
    elif type(value) in CONTAINERS.values():
        return [type(value).__name__, [pack(item, registered, device) for item in value]]
    raise TypeError(type(value).__name__)


def unpack(packed: Any, device: torch.device) -> Any:
    if not isinstance(packed, list):
        return packed
    kind, content = packed
    if kind == "tensor":
        return content.to(device)
    if kind in ("array", "number"):
        return content.numpy() if kind == "array" else content.numpy()[()]
    return {**CONTAINERS, "dict": dict}[kind](unpack(item, device) for item in content)


class Fingerprinter(pickle.Pickler):
    """Code, and objects whose state is saved elsewhere, count by their identity."""

    known: set[int]

    def persistent_id(self, value: Any) -> int | None:
        return id(value) if id(value) in self.known or inspect.isroutine(value) or inspect.isclass(value) else None


def fingerprint(value: Any, known: set[int]) -> Any:
    if type(value) in SCALARS:
        return repr(value)
    pickler = Fingerprinter(file := io.BytesIO())
    pickler.known = known
    try:
        pickler.dump(value)
    except (TypeError, RuntimeError, pickle.PicklingError):  # such as an open file
        return id(value)
    return hashlib.sha256(file.getbuffer()).digest()


def own_modules(module: nn.Module, path: str) -> Iterator[tuple[str, nn.Module]]:
    """A strategy and its layers, but not its copies of the network."""
    if not isinstance(module, Network):
        yield path, module
        for name, child in module.named_children():
            yield from own_modules(child, f"{path}.{name}")


def has_own_state(callback: Callback) -> bool:
    """Whether it follows Lightning's way of saving, which is then trusted."""
    return overrides(callback, "state_dict") or type(callback).__module__.startswith("lightning.")


class LooseState:
    """Made once the learner is built, to tell later what has changed."""

    def __init__(self, learner: Learner, strategies: nn.Module, callbacks: dict[str, Callback]) -> None:
        self.learner = learner
        self.strategies = strategies
        self.callbacks = callbacks
        parts = [*learner.modules(), *learner.parameters(), *learner.buffers()]
        self.parts = [*parts, learner.memory, learner.scenario, *learner.scenario.tasks, learner.settings]
        self.known = set(map(id, self.parts))
        self.built = {path: fingerprint(value, self.known) for path, value in self.attributes()}
        self.built_structure = self.structure()

    def holders(self) -> dict[str, Any]:
        callbacks = {f"callbacks.{name}": one for name, one in self.callbacks.items() if not has_own_state(one)}
        return {"memory": self.learner.memory, **dict(own_modules(self.strategies, "strategy")), **callbacks}

    def attributes(self) -> Iterator[tuple[str, Any]]:
        for path, holder in self.holders().items():
            ignored = {*BOOKKEEPING, *getattr(holder, "transient", ()), *(MEMORY_OWN if path == "memory" else ())}
            yield from ((f"{path}.{name}", value) for name, value in vars(holder).items() if name not in ignored)

    def structure(self) -> dict[str, Any]:
        """What only building can make: the shape of each tensor, and the hooks on layers and parameters."""
        found: dict[str, Any] = {}
        for name, tensor in self.learner.state_dict(keep_vars=True).items():
            if isinstance(tensor, Tensor):
                found[name] = tensor.shape, tensor.dtype, len(tensor._backward_hooks or ())
        for name, layer in self.learner.named_modules():
            if count := len(layer._forward_hooks) + len(layer._forward_pre_hooks) + len(layer._backward_hooks):
                found[name] = count
        return found

    def changes(self) -> tuple[dict[str, Any], list[str]]:
        """What `restore` needs, and the names of all that has changed and cannot be saved."""
        learner, now = self.learner, self.structure()
        lost = [name for name in now | self.built_structure if now.get(name) != self.built_structure.get(name)]
        registered = {tensor.untyped_storage().data_ptr() for tensor in (*learner.parameters(), *learner.buffers())}
        changed = {
            path: value for path, value in self.attributes() if fingerprint(value, self.known) != self.built.get(path)
        }
        for name, callback in self.callbacks.items():
            if has_own_state(callback):
                changed[f"callbacks.{name}"] = callback.state_dict()
        values = {}
        for path, value in changed.items():
            try:
                values[path] = pack(value, registered - {0}, learner.device)
            except TypeError:
                lost.append(path)
        content = {
            "values": values,
            "evaluating": [name for name, layer in learner.named_modules() if not layer.training],
            "frozen": [name for name, parameter in learner.named_parameters() if not parameter.requires_grad],
        }
        return content, lost

    def restore(self, content: dict[str, Any]) -> None:
        self.restore_values(content["values"])
        evaluating, frozen = set(content["evaluating"]), set(content["frozen"])
        for name, layer in self.learner.named_modules():
            layer.training = name not in evaluating
        for name, parameter in self.learner.named_parameters():
            parameter.requires_grad_(name not in frozen)

    def restore_values(self, values: dict[str, Any]) -> None:
        holders = self.holders()
        for path, packed in values.items():
            value = unpack(packed, self.learner.device)
            holder, _, name = path.rpartition(".")
            if holder == "callbacks":
                self.callbacks[name].load_state_dict(value)
            else:
                setattr(holders[holder], name, value)
