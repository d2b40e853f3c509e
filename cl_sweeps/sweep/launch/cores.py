"""Sharing the processor with other programs.

A run's threads wait for each other many times in a step, by spinning. If another process takes the core of one, all
of them stall, and the run is far slower than with one thread. Rounding depends on the number of threads, so that
cannot change during a run. A run therefore starts with the cores that are free, and spins less if it loses some later.
"""

import ctypes
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

log = logging.getLogger(__name__)

GLANCE_SECONDS = 0.1
LOOK_SECONDS = 0.2  # if the glance finds a core busy
WATCH_SECONDS = 2.0
NOISE = 0.3  # of a core, taken by the system's own housekeeping


def spare_cpus(wait: Callable[[], object]) -> float:
    """How many of the logical CPUs that this process may use were not used by others while `wait` ran."""
    process = psutil.Process()
    allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None  # macOS has no affinity

    def spare_seconds() -> float:
        cpus = [cpu for number, cpu in enumerate(psutil.cpu_times(percpu=True)) if not allowed or number in allowed]
        return time.process_time() + sum(cpu.idle + getattr(cpu, "iowait", 0) for cpu in cpus)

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


@contextmanager
def giving_way(threads: int) -> Iterator[None]:
    """While a run trains with that many threads, make them spin less once other processes compete with them."""
    if threads == 1:
        yield
        return
    ended = threading.Event()

    def watch() -> None:
        while not ended.is_set():
            if spare_cpus(lambda: ended.wait(WATCH_SECONDS)) < threads - NOISE and not ended.is_set():
                log.warning(
                    "Other processes compete with a run's %d threads. If that lasts, stop the command and repeat it "
                    "with a lower threads=: the run then goes on faster, with other rounding.",
                    threads,
                )
                spin_less_while_this_thread_lives()
                ended.wait()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def spin_less_while_this_thread_lives() -> None:
    """GNU OpenMP reads OMP_WAIT_POLICY only as it is loaded, which a notebook has long done.

    But it spins 100 times, not 300,000, while it has more threads than there are CPUs (see GOMP_SPINCOUNT in its
    manual). So give this thread a team of that many, which does nothing and then sleeps.
    """
    loaded = ctypes.CDLL(None) if os.name == "posix" else None
    if loaded is not None and hasattr(loaded, "GOMP_parallel"):
        loaded.GOMP_parallel(loaded.free, None, (os.cpu_count() or 1) + 1, 0)  # each calls free(NULL)
