"""Tell a request to stop from a run's own failure, whatever the code in between has made of the exception."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOPS = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGBREAK")  # Windows has the last, and no SIGUSR
CLEAN_UP_SECONDS = 5  # a repeated signal cannot cut the clean-up short within this time

_stops: list[tuple[float, BaseException]] = []  # when each signal came, and what it raised


def raise_if_stopped() -> None:
    if _stops:
        raise _stops[0][1] from None


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Unwind on Ctrl-C, SIGTERM and Slurm's warnings, so that workers are stopped and the status is not 0.

    Handlers already in place still decide: Python's raises KeyboardInterrupt, and submitit's requeue the job.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [getattr(signal, name) for name in STOPS if hasattr(signal, name)]
    before = {int(number): signal.getsignal(number) for number in numbers}

    def handle(number: int, frame: FrameType | None) -> None:
        if _stops and time.monotonic() - _stops[-1][0] < CLEAN_UP_SECONDS:
            return
        try:
            if not callable(handler := before[number]):
                raise SystemExit(128 + number)
            handler(number, frame)
        except BaseException as stop:
            _stops.append((time.monotonic(), stop))
            raise

    try:
        for number in before:
            signal.signal(number, handle)
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        try:
            raise_if_stopped()
        finally:
            _stops.clear()
