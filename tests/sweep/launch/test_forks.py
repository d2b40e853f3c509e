"""A command's workers are forked from one server, and behave as those that start afresh."""

import os
import signal
import sys

import psutil
import pytest
import torch
from commands import results
from mishaps import Scene, alive, wait_until

import cl_sweeps
from cl_sweeps.sweep.launch import forks

pytestmark = pytest.mark.skipif(sys.platform != "linux" or torch.cuda.device_count() > 0, reason="no forks here")

DIARY = """
import atexit, os
from pathlib import Path
from cl_sweeps import Strategy

FOLDER = Path(__file__).parent
left_open = (FOLDER / f"diary-{os.getpid()}").open("w")
atexit.register(lambda: (FOLDER / f"goodbye-{os.getpid()}").touch())


class Diary(Strategy):
    def end_task(self, learner):
        left_open.write(f"{os.getppid()}\\n")
"""


@pytest.fixture
def scene(tiny, tmp_path):
    return Scene(tiny, tmp_path)


def weights(store):
    return {result["seed"]: result["weights_sha256"] for result in results(store)}


def parents_of_workers(scene, *settings):
    """Train with a strategy that never closes its file. Returns the command's id, its output, and what was written."""
    (scene.folder / "diary.py").write_text(DIARY)
    diary = [f"--config-dir={scene.folder}", "+strategies.diary._target_=diary.Diary"]
    with scene.command("workers=2", *diary, *settings) as process:
        output = process.communicate(timeout=300)[0]
    assert len(list(scene.folder.glob("goodbye-*"))) >= 1
    written = [int(line) for path in scene.folder.glob("diary-*") for line in path.read_text().split()]
    return process.pid, output, written


def test_forked_workers_train_the_same_bits_and_lose_nothing_as_they_end(scene, tiny, tmp_path):
    command, output, parents = parents_of_workers(scene, "seed=1,2", "threads=2")
    assert len(parents) == 2 * 5, output
    (server,) = set(parents)
    assert server != command and not alive(server)
    cl_sweeps.run(*tiny, f"store={tmp_path / 'here'}", "workers=1", "seed=1,2", "threads=2")
    assert weights(scene.store) == weights(tmp_path / "here")


def test_workers_start_afresh_if_the_server_cannot(scene, monkeypatch):
    deep = scene.folder / ("d" * 120)
    deep.mkdir()
    monkeypatch.setenv("TMPDIR", str(deep))
    _, output, parents = parents_of_workers(scene, "seed=1,2")
    assert len(parents) == 2 * 5, output


def test_a_dead_forked_worker_fails_only_its_own_run(scene):
    scene.order({"train 1": "SIGKILL"})
    with scene.command("seed=1,2,3", "workers=2") as process:
        output = process.communicate(timeout=300)[0]
    assert process.returncode == 1 and "seed=1: its process died" in output and "Traceback" not in output
    assert weights(scene.store).keys() == {2, 3}


def test_ctrl_c_during_the_imports_is_quiet_and_leaves_no_process(scene):
    with scene.command("seed=1,2", "workers=2") as process:
        wait_until(scene.store.exists)  # it is made just before the workers are asked for
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate(timeout=60)[0]
        assert process.returncode == 130 and "Traceback" not in output and "Warning" not in output
        assert children
        wait_until(lambda: not any(alive(child.pid) for child in children))


@pytest.mark.parametrize(
    ("words", "likely"),
    [
        ("seed=1,2 -m", True),
        ("method=er tune=30", True),
        ("method=er", False),
        ("seed=1,2 -m workers=1", False),
        ("seed=1,2 -m workers=1 workers=2", True),
        ("seed=1,2 -m hydra/launcher=slurm", False),
    ],
)
def test_the_server_starts_early_only_for_likely_workers(monkeypatch, words, likely):
    started = []
    monkeypatch.setattr(forks, "is_possible", lambda: True)
    monkeypatch.setattr(forks, "start", lambda: started.append(True))
    forks.start_if_likely(words.split())
    assert bool(started) == likely


def test_a_machine_with_a_gpu_forks_nothing(monkeypatch):
    stopped = []
    monkeypatch.setattr(forks, "is_possible", lambda: True)
    monkeypatch.setattr(forks, "stop", lambda: stopped.append(True))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert not forks.choose(wanted=True) and stopped


def test_a_program_that_imports_the_package_gets_no_server():
    assert not forks.choose(wanted=True)
