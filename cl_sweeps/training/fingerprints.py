"""Tell whether any Python object has changed since an earlier moment in the same process."""

import hashlib
import inspect
import pickle
from contextlib import suppress
from types import FunctionType
from typing import Any

import torch

SCALARS = (type(None), bool, int, float, str)


class Hasher:
    """A file that keeps only the digest of what is written to it."""

    def __init__(self) -> None:
        self.sha256 = hashlib.sha256()
        self.write = self.sha256.update


class Fingerprinter(pickle.Pickler):
    """Code, and the `known` objects whose state is saved elsewhere, count by their identity.

    `known` holds ids, and may hold the addresses of tensors' storages.
    """

    def __init__(self, file: Hasher, known: set[int]) -> None:
        super().__init__(file, protocol=5)  # which writes an array without copying it
        self.known = known
        self.visited: set[int] = set()

    def persistent_id(self, value: Any) -> Any:
        if id(value) in self.known or id(value) in self.visited:
            return id(value)
        if inspect.ismethod(value):
            return id(value.__func__), value.__self__
        if isinstance(value, FunctionType):
            self.visited.add(id(value))  # it may refer to itself
            return id(value), value.__defaults__, captured_by(value)
        if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
            return id(value)
        if type(value) is torch.Tensor and value.layout is torch.strided:  # its own pickling would copy it twice
            if value.untyped_storage().data_ptr() in self.known:
                return id(value)
            content = value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data
            return id(value), str(value.dtype), value.shape, value.requires_grad, hashlib.sha256(content).digest()
        return None


def captured_by(function: FunctionType) -> list[Any]:
    """The variables of enclosing functions that it uses."""
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # one that has not been assigned
            values.append(cell.cell_contents)
    return values


def digest(value: Any, known: set[int]) -> bytes | None:
    """None if it holds something whose state cannot be read, such as an open file."""
    file = Hasher()
    try:
        Fingerprinter(file, known).dump(value)
    except Exception:  # each class refuses to be pickled with an error of its own choice
        return None
    return file.sha256.digest()


def fingerprint(value: Any, known: set[int]) -> Any:
    """What has no digest counts by its identity."""
    return repr(value) if type(value) in SCALARS else digest(value, known) or id(value)
