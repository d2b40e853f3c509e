"""Process-wide tuning. It is for the command's own processes only, never for a program that imports the package."""

import atexit
import ctypes
import gc
import io
import multiprocessing.util
import os
import platform
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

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


def is_claimed() -> bool:
    return _claimed


def exit_quickly(status: int) -> NoReturn:
    """End a command. Collecting the libraries' objects and unloading torch's would take over a second, and 115 MB."""
    release_files()
    gc.freeze()
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.fflush(None)
        libc.on_exit(libc["_exit"], None)  # the last to be registered runs first, and is given the status
    sys.exit(status)


def release_files() -> None:
    """Save what a user's code has written to files that it has left open."""
    gc.collect()
    for file in gc.get_objects():
        if type(file) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):  # it is closed
                file.flush()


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
    if _claimed:  # by the server that it was forked from
        multiprocessing.util.Finalize(None, shut_down, exitpriority=0)
    claim()


def shut_down() -> None:
    """A forked worker ends without Python's shutdown, on which W&B and a user's open files rely."""
    if sys.version_info < (3, 13):
        atexit._run_exitfuncs()
    release_files()
