"""Quicker imports of the large libraries. They take effect only in a process that has been claimed."""

import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

from cl_sweeps.sweep.launch.process import is_claimed


@contextmanager
def quick_imports() -> Iterator[None]:
    """Importing torch makes millions of objects that never die. Not collecting them saves a quarter of the time."""
    if not is_claimed() or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def import_torch() -> ModuleType:
    if "torch" not in sys.modules:
        with quick_imports():
            import_module("torch")
    return sys.modules["torch"]


@contextmanager
def triton_only_for_gpus() -> Iterator[None]:
    """torch imports Triton wherever it is installed. That takes 70 MB, for nothing if the machine has no GPU."""
    import torch

    if not is_claimed() or "triton" in sys.modules or torch.cuda.device_count():
        yield
        return
    logging.getLogger("torch.utils.flop_counter").setLevel(logging.ERROR)  # it would say that Triton is missing
    sys.modules["triton"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["triton"]


@contextmanager
def torchmetrics_on_first_use() -> Iterator[None]:
    """Lightning needs two classes of torchmetrics, whose whole takes a fifth of start-up with SciPy and torchvision.

    Inside, the package has only those. Its `__init__` runs when anything else of it is first asked for.
    """
    if not is_claimed() or "torchmetrics" in sys.modules:
        yield
        return
    spec = find_spec("torchmetrics")
    assert spec is not None and spec.loader is not None
    loader = spec.loader
    package = sys.modules["torchmetrics"] = module_from_spec(spec)
    names = vars(package)

    def complete(name: str) -> Any:
        del names["__getattr__"]
        names["__path__"] = spec.submodule_search_locations
        loader.exec_module(package)
        return getattr(package, name)

    names["__version__"] = import_module("torchmetrics.__about__").__version__
    names["_logger"] = logging.getLogger("torchmetrics")
    with plots_on_first_use():
        import_module("torchmetrics.utilities")  # first, since it and `metric` import each other
        names["Metric"] = import_module("torchmetrics.metric").Metric
        names["MetricCollection"] = import_module("torchmetrics.collections").MetricCollection
    try:
        yield
    finally:
        del names["__path__"]  # importing a submodule asks for it, and so completes the package
        names["__getattr__"] = complete


@contextmanager
def plots_on_first_use() -> Iterator[None]:
    """Those two classes would import Matplotlib, for a method that plots them."""
    name = "torchmetrics.utilities.plot"

    def plot(*arguments: Any, **keywords: Any) -> Any:
        return import_module(name).plot_single_or_multi_val(*arguments, **keywords)

    stand_in = sys.modules[name] = ModuleType(name)
    vars(stand_in).update(_AX_TYPE=object, _PLOT_OUT_TYPE=object, plot_single_or_multi_val=plot)
    try:
        yield
    finally:
        del sys.modules[name]
