"""State that `state_dict` does not hold: plain attributes, modes, frozen parameters and callbacks' own state.

Numbers, texts, tensors, arrays, and lists, tuples, sets and dicts of those are saved. Whatever else has changed since
the run was built is named, so that no checkpoint is written that would resume to another result. On a network's
layers such values are passed over instead: they are what a pass leaves behind, such as a normalised weight.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback
from torch import Tensor, nn

from cl_sweeps.backbones.network import Network
from cl_sweeps.data.units import unmarked
from cl_sweeps.training.fingerprints import SCALARS, digest, fingerprint
from cl_sweeps.training.hooks import is_lightnings, overrides
from cl_sweeps.training.learner import Learner

CONTAINERS = {"list": list, "tuple": tuple, "set": set}
DATA = (*SCALARS, *CONTAINERS.values(), dict, Tensor, np.ndarray, np.generic)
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


def own_modules(module: nn.Module, path: str) -> Iterator[tuple[str, nn.Module]]:
    """A strategy and its layers, but not its copies of the network."""
    if not isinstance(module, Network):
        yield path, module
        for name, child in module.named_children():
            yield from own_modules(child, f"{path}.{name}")


def has_own_state(callback: Callback) -> bool:
    """Whether it follows Lightning's way of saving, which is then trusted."""
    return overrides(callback, "state_dict") or is_lightnings(callback)


class LooseState:
    """Made once the learner is built, to tell later what has changed."""

    def __init__(self, learner: Learner, strategies: nn.Module, callbacks: dict[str, Callback]) -> None:
        self.learner = learner
        self.strategies = strategies
        self.callbacks = callbacks
        parts = [*learner.modules(), *learner.parameters(), *learner.buffers()]
        self.parts = [*parts, learner.memory, learner.scenario, *learner.scenario.tasks, learner.settings]
        self.known = set(map(id, self.parts))
        if hasattr(learner, "bank"):
            self.known.add(id(learner.bank))
        self.built = self.fingerprints()
        self.built_structure = self.structure()

    def holders(self) -> dict[str, Any]:
        callbacks = {f"callbacks.{name}": one for name, one in self.callbacks.items() if not has_own_state(one)}
        return {"memory": self.learner.memory, **dict(own_modules(self.strategies, "strategy")), **callbacks}

    def layers(self) -> dict[str, nn.Module]:
        """Those of the network, and of its copies."""
        holders = self.holders()
        return {path: layer for path, layer in self.learner.named_modules() if path and path not in holders}

    def attributes(self) -> Iterator[tuple[str, Any]]:
        layers = self.layers()
        for path, holder in (self.holders() | layers).items():
            ignored = {*BOOKKEEPING, *getattr(holder, "transient", ()), *(MEMORY_OWN if path == "memory" else ())}
            for name, value in vars(holder).items():
                if name not in ignored and (path not in layers or isinstance(value, DATA)):
                    yield f"{path}.{name}", value

    def fingerprints(self) -> dict[str, Any]:
        return {path: fingerprint(value, self.known) for path, value in self.attributes()}

    def storages(self) -> set[int]:
        """The addresses of what `state_dict` holds."""
        tensors = (*self.learner.parameters(), *self.learner.buffers())
        return {tensor.untyped_storage().data_ptr() for tensor in tensors} - {0}

    def structure(self) -> dict[str, Any]:
        """What only building can make: the shape of each tensor, the kind of each layer, and the hooks on both."""
        found: dict[str, Any] = {}
        for name, tensor in self.learner.state_dict(keep_vars=True).items():
            if isinstance(tensor, Tensor):
                found[name] = tensor.shape, tensor.dtype, len(tensor._backward_hooks or ())
        for name, layer in self.learner.named_modules():
            hooks = len(layer._forward_hooks) + len(layer._forward_pre_hooks) + len(layer._backward_hooks)
            found[name] = type(layer), hooks
        return found

    def changes(self, since: dict[str, Any] | None = None) -> tuple[dict[str, Any], list[str]]:
        """What `restore` needs, and the names of all that has changed and cannot be saved.

        `since` are the fingerprints of the state that it will be restored onto, if that is not the one just built.
        """
        learner, now = self.learner, self.structure()
        lost = [name for name in now | self.built_structure if now.get(name) != self.built_structure.get(name)]
        current = self.fingerprints()
        unchanged = {path for path, _ in current.items() & (self.built if since is None else since).items()}
        changed = {
            path: value
            for path, value in self.attributes()
            if path not in unchanged or current[path] != self.built.get(path)
        }
        for name, callback in self.callbacks.items():
            if has_own_state(callback):
                changed[f"callbacks.{name}"] = callback.state_dict()
        values, unpackable = self.packed(changed)
        content = {
            "values": {path: value for path, value in values.items() if path not in unchanged},
            "evaluating": [name for name, layer in learner.named_modules() if not layer.training],
            "frozen": [name for name, parameter in learner.named_parameters() if not parameter.requires_grad],
        }
        return content, lost + unpackable

    def packed(self, changed: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The values that can be saved, by path, and the paths of those that cannot."""
        values, lost, layers, storages = {}, [], self.layers(), self.storages()
        for path, value in changed.items():
            try:
                values[path] = pack(value, storages, self.learner.device)
            except TypeError:
                if path.rpartition(".")[0] not in layers:
                    lost.append(path)
        return values, lost

    # Attributes that each epoch sets anew need saving only inside an epoch, and only if its steps have changed them.

    def transients(self) -> dict[str, Any]:
        """Those declared so, and all of a callback whose own `state_dict` may have been written for an epoch's end."""
        found = {
            f"{path}.{name}": vars(holder)[name]
            for path, holder in (self.holders() | self.layers()).items()
            for name in getattr(holder, "transient", ())
            if name in vars(holder)
        }
        for path, callback in self.callbacks.items():
            if has_own_state(callback) and not is_lightnings(callback):
                attributes = {name: value for name, value in vars(callback).items() if name not in BOOKKEEPING}
                found |= {f"callbacks.{path}.{name}": value for name, value in attributes.items()}
        return found

    def transient_digests(self) -> dict[str, bytes | None]:
        known = self.known | self.storages()  # a view of the learner's state follows it when it is loaded
        return {path: digest(value, known) for path, value in self.transients().items()}

    def transient_changes(self, since: dict[str, bytes | None]) -> tuple[dict[str, Any], list[str]]:
        changed = {path for path, now in self.transient_digests().items() if now is None or now != since.get(path)}
        return self.packed({path: value for path, value in self.transients().items() if path in changed})

    def restore(self, content: dict[str, Any]) -> None:
        self.restore_values(content["values"])
        evaluating, frozen = set(content["evaluating"]), set(content["frozen"])
        for name, layer in self.learner.named_modules():
            layer.training = name not in evaluating
        for name, parameter in self.learner.named_parameters():
            parameter.requires_grad_(name not in frozen)

    def restore_values(self, values: dict[str, Any]) -> None:
        holders = self.holders() | self.layers() | {f"callbacks.{name}": one for name, one in self.callbacks.items()}
        for path, packed in values.items():
            value = unpack(packed, self.learner.device)
            holder, _, name = path.rpartition(".")
            if holder == "callbacks":
                self.callbacks[name].load_state_dict(value)
            else:
                setattr(holders[holder], name, value)
