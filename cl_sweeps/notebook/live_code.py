"""A class that exists only in a notebook or a script: a digest of what it does, and a copy for other processes."""

import dis
import hashlib
import io
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import torch

# What Python adds to a class, or what says nothing about its behaviour.
INCIDENTAL = {"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl"}


def importable(value: Any) -> bool:
    """Whether another process finds this function or class by its name."""
    found: Any = None if value.__module__ == "__main__" else sys.modules.get(value.__module__)
    for part in value.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is value or value.__module__ == "builtins"


class Description:
    """Covers a class's bytecode, and the functions, classes and values that it refers to.

    A pickle would not do: it holds line numbers, cell names and addresses, which differ in each notebook kernel.
    """

    def __init__(self, subject: type) -> None:
        self.modules: set[str] = set()  # that it takes something from; their files are followed like any import
        self.open: list[int] = []
        self.digest = hashlib.sha256(repr((sys.version_info[:2], self.describe(subject))).encode()).hexdigest()

    def describe(self, value: Any) -> str:
        if value is None or value is ... or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if id(value) in self.open:
            return f"cycle {self.open.index(id(value))}"
        self.open.append(id(value))
        parts = [self.describe(part) for part in self.parts(value)]
        self.open.pop()
        ordered = sorted(parts) if isinstance(value, set | frozenset) else parts
        return hashlib.sha256(repr((type(value).__name__, ordered)).encode()).hexdigest()

    def parts(self, value: Any) -> Any:
        if type(value) in (list, tuple, set, frozenset):
            return value
        if type(value) is dict:
            return value.items()
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, type | FunctionType) and importable(value):
            self.modules.add(value.__module__)
            return value.__module__, value.__qualname__
        if isinstance(value, type):
            members = {name: member for name, member in vars(value).items() if name not in INCIDENTAL}
            return value.__name__, value.__bases__, type(value), members
        if isinstance(value, FunctionType):
            return self.function_parts(value)
        if isinstance(value, CodeType):
            counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
            return value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, value.co_varnames, counts
        if isinstance(value, torch.Tensor):
            content = value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
            return str(value.dtype), tuple(value.shape), value.requires_grad, content
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # pickled by its name, like a built-in or a cached function
            return getattr(value, "__module__", None), reduced, getattr(value, "__wrapped__", None)
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def function_parts(self, function: FunctionType) -> Any:
        steps = [step for code in nested(function.__code__) for step in dis.get_instructions(code)]
        read = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        referred = {name: function.__globals__[name] for name in read if name in function.__globals__}
        names = {name for code in nested(function.__code__) for name in code.co_names}
        # An import inside the function, and the submodules that it reaches as attributes of a package.
        self.modules.update(imports(steps))
        for package in [value.__name__ for value in referred.values() if isinstance(value, ModuleType)]:
            inner = [name for name in list(sys.modules) if name.startswith(f"{package}.")]
            self.modules.update(name for name in inner if names >= set(name[len(package) + 1 :].split(".")))
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        return function.__code__, function.__defaults__, function.__kwdefaults__, vars(function), cells, referred


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def imports(steps: list[dis.Instruction]) -> Iterator[str]:
    module = ""
    for step in steps:
        if step.opname == "IMPORT_NAME":
            yield (module := step.argval)
        elif step.opname == "IMPORT_FROM":
            yield f"{module}.{step.argval}"


class Copier(cloudpickle.Pickler):
    """cloudpickle remembers each class, and loading it again overwrites the methods of the one that it knows.

    That would freeze the notebook's own class, and mix up its versions in a worker. So none is given an id.
    """

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) > 2:
            maker, (*arguments, _tracking_id, extra), *rest = reduced
            return maker, (*arguments, None, extra), *rest
        return reduced


def pickled(subject: type) -> bytes:
    file = io.BytesIO()
    Copier(file).dump(subject)
    return file.getvalue()
