"""Putting a run on its device, alone or beside others.

Runs that share a GPU are threads, each with a CUDA stream. They take turns on the host, and give their turn up only
to replay graphs or to wait. So whatever is global to the process (random generators, graph capture, Lightning) is
used by one run at a time, while their kernels overlap.
"""

import random
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from lightning.pytorch.accelerators import CPUAccelerator, CUDAAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy

CPU = torch.device("cpu")

_turn = threading.Lock()
_thread = threading.local()
_idle_streams: defaultdict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)


@contextmanager
def running_on(device: torch.device, threads: int) -> Iterator[None]:
    """Hold the host's turn. On a GPU, use a stream of the run's own, deterministic kernels and true float32."""
    with _turn, ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        stack.enter_context(own_generators())
        if device.type == "cuda":
            torch.cuda.set_device(device)
            torch.backends.cudnn.deterministic = True
            torch.backends.cudnn.benchmark = False
            torch.backends.cudnn.allow_tf32 = False
            # Streams are reused: torch has only 32, and its allocator keeps freed memory within each.
            stream = _idle_streams[device].pop() if _idle_streams[device] else torch.cuda.Stream(device)
            stack.callback(_idle_streams[device].append, stream)
            stack.enter_context(torch.cuda.stream(stream))
        _thread.has_turn = True
        stack.callback(setattr, _thread, "has_turn", False)
        yield


def runs_alone() -> bool:
    """Runs that share a GPU are never on the main thread."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def others_may_run() -> Iterator[None]:
    if not getattr(_thread, "has_turn", False):
        yield
        return
    _turn.release()
    try:
        yield
    finally:
        _turn.acquire()


@contextmanager
def own_generators(device: torch.device = CPU) -> Iterator[None]:
    """Afterwards the global generators are as they were. They may be a caller's, or in the middle of training."""
    states = generator_states(device)
    try:
        yield
    finally:
        set_generator_states(states, device)


def generator_states(device: torch.device) -> dict[str, Any]:
    """The states of all that `seed_generators` seeds."""
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "cpu": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
    }


def set_generator_states(states: dict[str, Any], device: torch.device) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["cpu"])
    if device.type == "cuda" and states["cuda"] is not None:
        torch.cuda.set_rng_state(states["cuda"], device)


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed all that a user's code may draw from."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    seed_torch(seed, device)


def seed_torch(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` without its walk over every other kind of device."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


class SharedCuda(CUDAAccelerator):
    """Lightning frees every cuBLAS workspace around each fit, which other runs' graphs would still be using."""

    def setup(self, trainer: object) -> None:
        pass

    def setup_device(self, device: torch.device) -> None:
        pass

    def teardown(self) -> None:
        pass


class StayOnDevice(SingleDeviceStrategy):
    """Lightning moves the module and its optimisers to the CPU after each fit, and there is one fit per task."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device, accelerator=SharedCuda() if device.type == "cuda" else CPUAccelerator())

    def teardown(self) -> None:
        pass
