"""What the server of `forks.py` runs as it starts. No other process may import this."""

import os
import signal
from contextlib import suppress

from cl_sweeps.sweep.launch import imports, process

signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command gets Ctrl-C too, and stops the server
os.environ.setdefault("OMP_NUM_THREADS", "1")  # for NumPy. Each run tells torch its own number
process.claim()
with suppress(Exception), imports.quick_imports():  # a worker would meet the same error, and can report it
    from cl_sweeps.sweep.launch.worker import import_training

    import_training()
