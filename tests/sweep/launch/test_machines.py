"""Launcher options, and machines unlike the developer's: busy, without locks, with odd GPUs, with Windows."""

import ctypes
import errno
import fcntl
import gc
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import psutil
import pytest
import torch
from commands import results
from mishaps import Scene, wait_until

import cl_sweeps
from cl_sweeps.cli import main
from cl_sweeps.config.composer import Composer
from cl_sweeps.config.request import Request
from cl_sweeps.sweep import work
from cl_sweeps.sweep.hardware import Hardware
from cl_sweeps.sweep.launch import cores, local
from cl_sweeps.sweep.sweep import Sweep


@pytest.fixture
def short(tiny, tmp_path):
    return [*tiny, "epochs=1", "tasks=2", f"store={tmp_path / 'store'}"]


@pytest.mark.parametrize(
    "options",
    [
        "hydra.launcher.backend=threading",
        "hydra.launcher.timeout=5",
        "hydra.launcher.n_jobs=0",
        "workers=2 hydra.launcher.n_jobs=3",
        "hydra/launcher=basic workers=2",
        "hydra/launcher=submitit_local hydra.launcher.mem_gb=4",
        "hydra/launcher=submitit_local hydra.launcher.tasks_per_node=2",
    ],
)
def test_a_launcher_option_without_effect_is_refused(short, capsys, options):
    assert main([*short, *options.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert options.split()[-1].partition("=")[0] in line and "no effect" in line


def test_n_jobs_sets_the_workers(short):
    assert (
        Sweep(Request(Composer(), [*short, "seed=range(9)", "hydra.launcher.n_jobs=5"], multirun=True)).launcher.workers
        == 5
    )


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, None])
def test_a_store_without_working_locks_is_refused_at_the_start(short, tmp_path, capsys, monkeypatch, code):
    def flock(*_):
        if code is not None:  # or it grants every lock
            raise OSError(code, os.strerror(code))

    cl_sweeps.run(*short, "dry_run=true")  # fills the data cache
    monkeypatch.setattr(fcntl, "flock", flock)
    assert main(short) == 2
    assert "without working flock locks" in capsys.readouterr().err
    assert list((tmp_path / "store").iterdir()) == []


def pretend_gpus(monkeypatch, *gpus):
    """Each is a compute capability, or the error with which CUDA does not start."""

    def capability(number):
        if isinstance(gpus[number], Exception):
            raise gpus[number]
        return gpus[number]

    cuda = SimpleNamespace(
        device_count=lambda: len(gpus),
        get_device_capability=capability,
        get_arch_list=lambda: ["sm_75", "sm_80", "sm_90", "sm_120", "compute_120"],
    )
    monkeypatch.setattr(Hardware, "torch", SimpleNamespace(cuda=cuda, cpu=torch.cpu))


@pytest.mark.parametrize(
    ("gpu", "reason"),
    [(RuntimeError("The NVIDIA driver on your system is too old. Please update it."), "too old"), ((6, 1), "sm_61")],
)
def test_a_gpu_that_cannot_start_leaves_the_cpu(short, capsys, monkeypatch, gpu, reason):
    pretend_gpus(monkeypatch, gpu)
    assert main([*short, "device=auto"]) == 0
    notice = capsys.readouterr().out.splitlines()[0]
    assert reason in notice and "Runs use the CPU" in notice and "Install a build of PyTorch" in notice
    assert main([*short, "device=cuda"]) == 2
    assert reason in capsys.readouterr().err


def test_only_the_gpus_that_can_train_are_used(monkeypatch):
    pretend_gpus(monkeypatch, (5, 2), (8, 6), (7, 0), (13, 0))
    hardware = Hardware(None)
    assert (hardware.gpus, hardware.resolve("auto"), hardware.precision("cuda")) == ((1, 3), "cuda", "bf16")


@pytest.mark.parametrize(
    ("room", "error"),
    [
        (3, torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")),
        (1, RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")),
        (0, torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")),
    ],
)
def test_fewer_runs_share_a_gpu_that_is_out_of_memory(short, tmp_path, capsys, monkeypatch, room, error):
    memory, crowded, train = threading.Semaphore(room), threading.Event(), work.train

    def on_a_small_gpu(job, run, device, listener):
        if not memory.acquire(blocking=False):
            crowded.set()
            raise error
        try:
            assert crowded.wait(60) and device == "cuda:0"
            return train(job, run, "cpu", listener)
        finally:
            memory.release()

    pretend_gpus(monkeypatch, (8, 0))
    monkeypatch.setattr(work, "train", on_a_small_gpu)
    monkeypatch.setattr(gc, "collect", lambda: 0)  # it takes long in a process that has run many tests
    status = main([*short, "device=cuda", "precision=fp32", "seed=range(5)", "runs_per_gpu=4", "-m"])
    assert (status, len(results(tmp_path / "store"))) == ((0, 5) if room else (1, 0))
    assert ("even alone. Lower batch_size=" in capsys.readouterr().out) == (not room)


@pytest.fixture
def four_cores(monkeypatch):
    """A machine on which `spare` says how many CPUs other processes leave."""
    machine = SimpleNamespace(spare=4.0)
    monkeypatch.setattr(local, "cpu_count", lambda **_: 4)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 4)
    monkeypatch.setattr(cores, "spare_cpus", lambda wait: (wait(), machine.spare)[1])
    monkeypatch.setattr(cores, "LOOK_SECONDS", 0)
    return machine


@pytest.mark.parametrize(("spare", "threads"), [(3.9, 4), (3.0, 3), (0.0, 1)])
def test_a_new_run_takes_only_the_cores_that_are_free(short, four_cores, capsys, spare, threads):
    four_cores.spare = spare
    (job,) = Sweep(Request(Composer(), [*short, "threads=null"], multirun=True)).plan()
    assert job.execution.threads == threads
    assert ("Other processes are busy" in capsys.readouterr().out) == (threads < 4)
    (job,) = Sweep(Request(Composer(), [*short, "threads=4"], multirun=True)).plan()
    assert job.execution.threads == 4


def test_a_run_resumes_exactly_whatever_the_load_has_become(tiny, tmp_path, four_cores):
    scene = Scene(tiny, tmp_path)
    settings = [*scene.settings, "threads=null", "precision=fp32"]
    four_cores.spare = 1.0
    (unbroken,) = cl_sweeps.run(*settings, f"store={tmp_path / 'unbroken'}")
    scene.order({"train 42": "raise"})
    assert main(settings) == 1
    scene.relent()
    four_cores.spare = 4.0
    (resumed,) = cl_sweeps.run(*settings)
    assert (resumed["weights_sha256"], resumed["hardware"]["threads"]) == (unbroken["weights_sha256"], 1)


def test_busy_processes_are_seen():
    cpus = len(psutil.Process().cpu_affinity())
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile True: pass"], stdout=subprocess.PIPE
    ) as busy:
        try:
            busy.stdout.readline()
            assert cores.spare_cpus(lambda: threading.Event().wait(0.3)) < cpus - cores.NOISE
        finally:
            busy.kill()


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "GOMP_parallel"), reason="needs GNU OpenMP")
def test_threads_spin_less_once_others_compete_with_them(four_cores, monkeypatch, caplog):
    monkeypatch.setattr(cores, "WATCH_SECONDS", 0.01)
    four_cores.spare = 1.0
    before = set(os.listdir("/proc/self/task"))  # noqa: PTH208

    def new_threads():
        return len(set(os.listdir("/proc/self/task")) - before)  # noqa: PTH208

    with cores.watching_cores(2, fixed=True):
        wait_until(lambda: new_threads() > os.cpu_count())
    wait_until(lambda: new_threads() == 0)
    assert "with a lower threads=" in caplog.text


@pytest.mark.parametrize(("fixed", "while_busy"), [(False, 1), (True, 2)])
def test_default_threads_follow_the_free_cores_and_typed_ones_stay(four_cores, monkeypatch, fixed, while_busy):
    monkeypatch.setattr(cores, "WATCH_SECONDS", 0.01)
    counts = [2]
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    with cores.watching_cores(2, fixed=fixed) as competition:
        for spare, expected in ((1.0, while_busy), (4.0, 2)):
            four_cores.spare = spare
            wait_until(lambda spare=spare: competition.free == min(spare, 2))
            competition.give_way()
            assert counts[-1] == expected


AS_ON_WINDOWS = """
import os, signal
for name in "SIGUSR1 SIGUSR2 SIGPIPE SIGKILL SIGHUP SIGALRM SIGQUIT SIGCONT SIGSTOP setitimer alarm".split():
    delattr(signal, name)
for name in "sysconf sched_getaffinity sched_setaffinity getloadavg killpg setsid getpgid statvfs".split():
    if hasattr(os, name):
        delattr(os, name)
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_sweep_runs_without_the_names_that_windows_lacks(short, tmp_path, workers):
    # psutil chooses its code by the platform, so it is loaded first. Workers read this file too.
    (tmp_path / "sitecustomize.py").write_text(f"import psutil\n{AS_ON_WINDOWS}")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    environment["CL_SWEEPS_CACHE"] = str(tmp_path / "cache")
    command = [sys.executable, "-m", "cl_sweeps", *short, "seed=1,2", f"workers={workers}", "report=true", "-m"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(results(tmp_path / "store")) == 2
