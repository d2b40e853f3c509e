"""Process-wide tuning. It is for the command's own processes only, never for a program that imports the package."""

import ctypes
import gc
import logging
import os
import platform
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from typing import Any

import psutil

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h

_claimed = False


def claim() -> None:
    """Declare that this process does nothing but sweep."""
    global _claimed
    _claimed = True
    if platform.libc_ver()[0] == "glibc":
        # glibc hands large blocks back to the system, so each step would fault its activations in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)


def skip_destructors() -> None:
    """End the process once Python has shut down. Unloading torch's libraries takes up to a second, and 115 MB."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.fflush(None)
        libc.on_exit(libc["_exit"], None)  # the last to be registered runs first, and is given the status


def serve(parent: int) -> None:
    """Start a pool's worker, which must not outlive the sweep even if that is killed outright."""

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):  # on Windows, os.getppid() still names a parent that has died
            sweep = psutil.Process(parent)
            while sweep.is_running() and sweep.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep gets Ctrl-C too, and stops its workers
    threading.Thread(target=exit_with_parent, daemon=True).start()
    claim()


@contextmanager
def quick_imports() -> Iterator[None]:
    """Importing torch makes millions of objects that never die. Not collecting them saves a quarter of the time."""
    if not _claimed:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def triton_only_for_gpus() -> Iterator[None]:
    """torch imports Triton wherever it is installed. That takes 70 MB, for nothing if the machine has no GPU."""
    import torch

    if not _claimed or "triton" in sys.modules or torch.cuda.device_count():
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
    if not _claimed or "torchmetrics" in sys.modules:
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
    import_module("torchmetrics.utilities")  # first, since it and `metric` import each other
    names["Metric"] = import_module("torchmetrics.metric").Metric
    names["MetricCollection"] = import_module("torchmetrics.collections").MetricCollection
    try:
        yield
    finally:
        del names["__path__"]  # importing a submodule asks for it, and so completes the package
        names["__getattr__"] = complete
