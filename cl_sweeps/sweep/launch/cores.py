"""Sharing the processor with other programs.

A run's threads wait for each other many times in a step, by spinning. If another process takes the core of one, all
of them stall, and the run is far slower than with one thread. So a run starts with the cores that are free, and follows
them while it trains. Rounding depends on the number of threads, so a number that the user has set is kept.
"""

import ctypes
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

from cl_sweeps.sweep.launch import forks

log = logging.getLogger(__name__)

GLANCE_SECONDS = 0.1
LOOK_SECONDS = 0.2  # if the glance finds a core busy
WATCH_SECONDS = 1.0
NOISE = 0.3  # of a core, taken by the system's own housekeeping


def spare_cpus(wait: Callable[[], object]) -> float:
    """How many of the logical CPUs that this process may use were not used by others while `wait` ran."""
    process = psutil.Process()
    allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None  # macOS has no affinity

    def spare_seconds() -> float:
        cpus = [cpu for number, cpu in enumerate(psutil.cpu_times(percpu=True)) if not allowed or number in allowed]
        own = time.process_time() + forks.busy_seconds()
        return own + sum(cpu.idle + getattr(cpu, "iowait", 0) for cpu in cpus)

    started, before = time.monotonic(), spare_seconds()
    wait()
    return (spare_seconds() - before) / (time.monotonic() - started)


def free_cores(cores: int) -> int:
    """How many of this process's physical cores are left by others. A moment's activity does not count."""
    logical = psutil.cpu_count() or 1
    cores_per_cpu = (psutil.cpu_count(logical=False) or logical) / logical

    def free_during(seconds: float) -> int:
        return int(spare_cpus(lambda: time.sleep(seconds)) * cores_per_cpu + NOISE)

    return cores if free_during(GLANCE_SECONDS) >= cores else min(cores, max(1, free_during(LOOK_SECONDS)))


class Competition:
    """Watches, from a thread of its own, how many of a run's threads have a CPU to themselves."""

    def __init__(self, threads: int, *, fixed: bool) -> None:
        self.most = self.free = self.in_use = threads
        self.fixed = fixed
        self.ended = threading.Event()

    def watch(self) -> None:
        previous, noticed = self.most, False
        while not self.ended.is_set():
            spare = spare_cpus(lambda: self.ended.wait(WATCH_SECONDS))
            free = min(self.most, max(1, int(spare + NOISE)))
            self.free, previous = max(free, previous), free  # one look is not enough to give a thread up
            if self.free < self.most and not noticed and not self.ended.is_set():
                log.warning("Other processes compete with a run's %d threads. %s", self.most, self.advice())
                spin_less_while_this_thread_lives()
                noticed = True

    def advice(self) -> str:
        if self.fixed:
            return "If that lasts, stop the command and repeat it with a lower threads=, or with none."
        return "It uses fewer while they do, which changes its rounding. Set threads= to prevent that."

    def give_way(self) -> None:
        """Call it between steps, from the thread that trains."""
        if not self.fixed and self.in_use != self.free:
            import torch

            self.in_use = self.free
            torch.set_num_threads(self.in_use)


@contextmanager
def watching_cores(threads: int, *, fixed: bool) -> Iterator[Competition]:
    competition = Competition(threads, fixed=fixed)
    if threads == 1:
        yield competition
        return
    watcher = threading.Thread(target=competition.watch, daemon=True)
    watcher.start()
    try:
        yield competition
    finally:
        competition.ended.set()
        watcher.join()


def spin_less_while_this_thread_lives() -> None:
    """GNU OpenMP reads OMP_WAIT_POLICY only as it is loaded, which a notebook has long done.

    But it spins 100 times, not 300,000, while it has more threads than there are CPUs (see GOMP_SPINCOUNT in its
    manual). So give this thread a team of that many, which does nothing and then sleeps.
    """
    loaded = ctypes.CDLL(None) if os.name == "posix" else None
    if loaded is not None and hasattr(loaded, "GOMP_parallel"):
        loaded.GOMP_parallel(loaded.free, None, (os.cpu_count() or 1) + 1, 0)  # each calls free(NULL)
