"""Fork a command's workers from a server that has imported the training code, which takes seconds, once for all.

The server imports while the command composes and checks its jobs. It never computes, so it has no threads that a fork
would lose. It is used on Linux, where there is no GPU. Elsewhere, and under `cl_sweeps.run`, each worker starts afresh.
"""

import atexit
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import forkserver

import psutil

from cl_sweeps.sweep.launch import imports, process


def is_possible() -> bool:
    return sys.platform == "linux" and process.is_claimed()


def server_id() -> int | None:
    """Python has no public way to find or stop its server."""
    return forkserver._forkserver._forkserver_pid if is_possible() else None  # type: ignore[attr-defined]


def start_if_likely(words: Sequence[str]) -> None:
    """Guess from a command's words whether it will want workers, before anything is imported to read them properly."""
    typed = dict(word.partition("=")[::2] for word in words)
    several_runs = not typed.keys().isdisjoint({"-m", "--multirun", "tune"})
    if is_possible() and several_runs and typed.get("workers") != "1" and "hydra/launcher" not in typed:
        start()


def start() -> bool:
    """Have the server running, and say whether it is."""
    forkserver.set_forkserver_preload(["cl_sweeps.sweep.launch.preload"])
    try:
        forkserver.ensure_running()
    except OSError:  # under a deep TMPDIR, the name of its socket is too long for the system
        return False
    atexit.register(stop)
    return True


def stop() -> None:
    """Left alone, it would outlive the command by the time of its imports, and hold the command's output open."""
    if server := server_id():
        os.kill(server, signal.SIGTERM)
        with suppress(FileNotFoundError):  # its socket may be gone
            forkserver._forkserver._stop()  # type: ignore[attr-defined]


def choose(*, wanted: bool) -> bool:
    """Settle whether joblib forks its workers. CUDA does not survive a fork, and even runs on the CPU may start it."""
    from joblib.externals.loky.backend.context import get_start_method, set_start_method

    if wanted and is_possible() and not imports.import_torch().cuda.device_count() and start():
        set_start_method("forkserver", force=True)
        return True
    if get_start_method() != "forkserver":  # or else an earlier sweep's workers need the server
        stop()
    return False


def busy_seconds() -> float:
    """The server's processor time so far."""
    server = server_id()
    return sum(psutil.Process(server).cpu_times()[:2]) if server else 0.0
