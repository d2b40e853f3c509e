"""Run a command, and measure its wall time and the peak memory of its process tree."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
SAMPLE_SECONDS = 0.2


class CommandFailed(Exception):
    pass


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int


class PeakMemory:
    """Pages that several processes share count once. Reading that is slow, so it is done only after growth."""

    def __init__(self, root: psutil.Process) -> None:
        self.root = root
        self.resident = self.peak = 0

    def sample(self) -> None:
        with suppress(psutil.Error):  # a process ended meanwhile
            tree = [self.root, *self.root.children(recursive=True)]
            resident = [process.memory_info().rss for process in tree]
            self.peak = max(self.peak, *resident)
            if len(tree) > 1 and sum(resident) > 1.03 * self.resident:
                shares = [process.memory_full_info() for process in tree]
                self.peak = max(self.peak, sum(share.pss if psutil.LINUX else share.uss for share in shares))
                self.resident = sum(resident)


def run_python(*arguments: str, cache: Path | None = None) -> Usage:
    environment = os.environ | ({"CL_SWEEPS_CACHE": str(cache)} if cache else {})
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = psutil.Popen(
            [sys.executable, *arguments], cwd=ROOT, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
        memory, status = PeakMemory(process), None
        try:
            while status is None:
                memory.sample()
                with suppress(psutil.TimeoutExpired):
                    status = process.wait(SAMPLE_SECONDS)
        finally:
            if status is None:
                process.terminate()
        seconds = time.perf_counter() - started
        if status:
            output.seek(0)
            raise CommandFailed(f"python {' '.join(arguments)} exited with {status}:\n{output.read()[-3000:]}")
    return Usage(seconds, memory.peak)
