"""A user's strategy that goes wrong on demand, and the means to drive sweeps that contain it."""

import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from cl_sweeps import Strategy
from cl_sweeps.cli import main

TESTS = Path(__file__).parent


class Mishap(Strategy):
    """Follows `orders.json` in its folder. The orders are not settings, so they do not change a run's name."""

    def __init__(self, folder: str):
        super().__init__()
        self.folder = Path(folder)

    def build(self, learner):
        self.obey(learner, "build")

    def begin_task(self, learner):
        if learner.task.number == 1:
            with (self.folder / "starts").open("a") as file:
                file.write(f"{learner.settings.seed}\n")

    def on_train_batch_end(self, trainer, learner, *_):
        if (learner.task.number, learner.current_epoch) == (3, 1):
            self.obey(learner, "train")

    def obey(self, learner, moment):
        path = self.folder / "orders.json"
        orders = json.loads(path.read_text()) if path.exists() else {}
        action = orders.get(f"{moment} {learner.settings.seed}")
        if action == "raise":
            raise ValueError("my own bug")
        if action == "exit":
            sys.exit(0)
        if action == "wait":
            (self.folder / f"waiting-{os.getpid()}").touch()
            wait_until(lambda: not path.exists())
        elif action:
            os.kill(os.getpid(), signal.Signals[action])


class Scene:
    """A store, and the settings of tiny runs that contain a Mishap."""

    def __init__(self, tiny, folder):
        self.folder = folder
        self.store = folder / "store"
        self.settings = [*tiny, f"store={self.store}", "checkpoint_seconds=0", "workers=1"]
        self.settings += ["+strategies.mishap._target_=mishaps.Mishap", f"+strategies.mishap.folder='{folder}'"]

    def order(self, orders):
        (self.folder / "orders.json").write_text(json.dumps(orders))

    def relent(self):
        (self.folder / "orders.json").unlink()

    def starts(self):
        """The seed of each run that was trained from its first step."""
        return sorted(map(int, (self.folder / "starts").read_text().split()))

    def waiting(self, count):
        """The ids of the processes that were ordered to wait, once there are `count`."""
        wait_until(lambda: len(list(self.folder.glob("waiting-*"))) >= count or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.stdout.read()
        return [int(path.name.split("-")[1]) for path in self.folder.glob("waiting-*")]

    @contextmanager
    def command(self, *settings):
        arguments = [sys.executable, "-m", "cl_sweeps", "-m", *self.settings, *settings]
        paths = os.pathsep.join([str(TESTS), str(TESTS.parent)])
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        with subprocess.Popen(arguments, env=os.environ | {"PYTHONPATH": paths}, **options) as process:
            self.process = process
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def kill_at_random_moments(settings, store, times, longest):
    """Start the command so many times, and kill it within `longest` seconds of a new checkpoint. Counts the kills."""
    context = multiprocessing.get_context("forkserver")  # so that each start does not import Lightning again
    context.set_forkserver_preload(["cl_sweeps.tuning", "cl_sweeps.sweep.work", "torch._dynamo"])
    moments, killed = random.Random(0), 0

    def activity():
        with suppress(FileNotFoundError):
            return {path.stat().st_mtime_ns for path in store.glob("*/*/checkpoint.pt")}
        return set()

    for _ in range(times):
        before = activity()
        process = context.Process(target=main, args=([*settings, f"store={store}"],))
        process.start()
        wait_until(lambda before=before, process=process: activity() - before or not process.is_alive())
        process.join(moments.uniform(0, longest))
        killed += process.is_alive()
        process.kill()
        process.join()
    return killed


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")
