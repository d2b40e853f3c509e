"""Tell whether any Python object has changed since an earlier moment in the same process."""

import hashlib
import inspect
import io
import pickle
from contextlib import suppress
from types import FunctionType
from typing import Any

SCALARS = (type(None), bool, int, float, str)


class Fingerprinter(pickle.Pickler):
    """Code, and the `known` objects whose state is saved elsewhere, count by their identity."""

    def __init__(self, file: io.BytesIO, known: set[int]) -> None:
        super().__init__(file)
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
    file = io.BytesIO()
    try:
        Fingerprinter(file, known).dump(value)
    except Exception:  # each class refuses to be pickled with an error of its own choice
        return None
    return hashlib.sha256(file.getbuffer()).digest()


def fingerprint(value: Any, known: set[int]) -> Any:
    """What has no digest counts by its identity."""
    return repr(value) if type(value) in SCALARS else digest(value, known) or id(value)
