"""Failures, signals, full disks and other sweeps lose no work and repeat none."""

import errno
import os
import signal
import threading
import time
from contextlib import contextmanager

import pytest
from commands import results
from joblib.externals.loky import get_reusable_executor
from mishaps import Scene, alive, kill_at_random_moments, wait_until

import cl_sweeps
from cl_sweeps import files
from cl_sweeps.cli import main
from cl_sweeps.store.layout import Store


@pytest.fixture
def scene(tiny, tmp_path):
    return Scene(tiny, tmp_path)


@pytest.fixture(scope="module")
def unbroken(tiny, tmp_path_factory):
    """The weights of each seed."""
    store = tmp_path_factory.mktemp("unbroken")
    cl_sweeps.run(*tiny, f"store={store}", "workers=1", "seed=1,2,3")
    return weights(store)


def weights(store):
    return {result["seed"]: result["weights_sha256"] for result in results(store)}


def statuses(store):
    return [run.status() for run in Store(store).runs()]


def test_failures_stop_no_other_run_and_are_retried(scene, unbroken, capsys):
    command = [*scene.settings, "seed=1,2,3", "-m"]
    scene.order({"train 1": "raise", "train 2": "exit"})
    assert main(command) == 1
    output = capsys.readouterr().out
    assert output.count("seed=1: ValueError: my own bug") == output.count("seed=2: SystemExit: 0") == 2
    assert 'mishaps.py", line' in output
    assert statuses(scene.store) == ["failed", "failed", "done"]
    scene.relent()
    assert main(command) == 0
    assert weights(scene.store) == unbroken
    assert scene.starts() == [1, 2, 3]


@pytest.mark.parametrize(("action", "message"), [("raise", "ValueError: my own bug"), ("exit", "SystemExit: 0")])
def test_an_error_before_launch_is_one_message(scene, capsys, action, message):
    scene.order({"build 42": action})
    assert main(scene.settings) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and "mishaps.py, line" in line
    assert statuses(scene.store) == []


def test_a_loss_that_is_not_finite_names_its_term(tiny, tmp_path):
    with pytest.raises(RuntimeError, match=r"the loss is not finite \(\w+ = (nan|inf)"):
        cl_sweeps.run(*tiny, f"store={tmp_path}", "lr=1e30")


def test_a_dead_worker_fails_only_its_own_run(scene, unbroken, capsys):
    scene.order({"train 1": "SIGKILL"})
    try:
        assert main([*scene.settings, "seed=1,2,3", "workers=2", "-m"]) == 1
        assert "seed=1: its process died" in capsys.readouterr().out
        assert weights(scene.store) == {seed: unbroken[seed] for seed in (2, 3)}
        scene.order({"build 1": "SIGKILL"})
        assert main([*scene.settings, "seed=1,2,3", "workers=2", "-m"]) == 2
        assert "died while building" in capsys.readouterr().err
    finally:
        get_reusable_executor().shutdown(kill_workers=True)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"])
def test_a_signal_leaves_resumable_runs(scene, unbroken, capsys, name):
    number = signal.Signals[name]
    handler = signal.getsignal(number)
    scene.order({"train 1": name})
    with pytest.raises(SystemExit) as ended:
        raise SystemExit(main([*scene.settings, "seed=1,2", "-m"]))
    assert ended.value.code == 128 + number
    assert "Not finished: 2 of 2" in capsys.readouterr().out
    assert statuses(scene.store) == ["partial", "pending"]
    assert signal.getsignal(number) == handler
    scene.relent()
    (result,) = cl_sweeps.run(*scene.settings, "seed=1")
    assert (result["weights_sha256"], result["resumes"]) == (unbroken[1], 1)


def test_sigterm_and_sigkill_leave_no_worker_and_lose_nothing(scene, unbroken):
    scene.order({"train 1": "wait", "train 2": "wait"})
    for number, status in ((signal.SIGTERM, 143), (signal.SIGKILL, -9)):
        with scene.command("seed=1,2,3", "workers=2") as process:
            workers = scene.waiting(2)
            process.send_signal(number)
            assert process.wait(60) == status
            wait_until(lambda workers=workers: not any(map(alive, workers)))
        assert statuses(scene.store) == ["partial", "partial", "pending"]
        for path in scene.folder.glob("waiting-*"):
            path.unlink()
    scene.relent()
    cl_sweeps.run(*scene.settings, "seed=1,2,3")
    assert weights(scene.store) == unbroken
    assert scene.starts() == [1, 2, 3]


def test_a_sweep_killed_at_random_moments_ends_as_an_unbroken_one(tiny, tmp_path):
    settings = [*tiny, "method=icf,er,ider", "epochs=3", "checkpoint_seconds=0", "workers=1"]
    expected = cl_sweeps.run(*settings, f"store={tmp_path / 'unbroken'}")
    longest = sum(sum(result["times"].values()) for result in expected) / 5
    kill_at_random_moments([*settings, "-m"], tmp_path / "killed", 6, longest)
    found = cl_sweeps.run(*settings, f"store={tmp_path / 'killed'}")
    assert any(result["resumes"] for result in found)
    for result in (*found, *expected):
        del result["times"], result["resumes"], result["finished_at"], result["folder"]
    assert found == expected


def test_a_partial_run_keeps_its_threads_unless_told(scene, capsys):
    scene.order({"train 1": "raise", "train 2": "raise"})
    assert main([*scene.settings, "seed=1,2", "threads=3", "-m"]) == 1
    scene.relent()
    (result,) = cl_sweeps.run(*scene.settings, "seed=1", "threads=null")
    # What it was given: on a busy machine, it may have ended with fewer.
    assert Store(scene.store).run(result["name"]).planned()["execution"]["threads"] == 3
    assert "another device or thread count" not in capsys.readouterr().out
    assert cl_sweeps.run(*scene.settings, "seed=2")[0]["hardware"]["threads"] == 1
    assert "another device or thread count: 1" in capsys.readouterr().out


@pytest.mark.parametrize(("full_for", "status"), [("weights.pt", 1), ("", 2)])
def test_a_full_disk_damages_nothing(scene, unbroken, capsys, monkeypatch, full_for, status):
    cl_sweeps.run(*scene.settings, "seed=1")
    (first,) = results(scene.store)
    atomic_save = files.atomic_save

    @contextmanager
    def filling_up(path, **options):
        with atomic_save(path, **options) as file:
            yield file
            if path.endswith(full_for):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(files, "atomic_save", filling_up)
        assert main([*scene.settings, "seed=1,2", "-m"]) == status
    output = "".join(capsys.readouterr())
    assert "No space left" in output and "Traceback" not in output
    assert results(scene.store) == [first]
    cl_sweeps.run(*scene.settings, "seed=1,2,3")
    assert weights(scene.store) == unbroken


@pytest.mark.parametrize("force", ["false", "true"])
def test_two_sweeps_share_a_store(scene, unbroken, force):
    """The second trains what the first has not reached, then waits for the run that the first holds."""
    scene.order({"train 1": "wait"})

    def release():
        wait_until(lambda: statuses(scene.store).count("done") == 2)
        scene.relent()

    with scene.command("seed=1,2,3") as first:
        scene.waiting(1)
        threading.Thread(target=release, daemon=True).start()
        assert len(cl_sweeps.run(*scene.settings, "seed=1,2,3", f"force={force}")) == 3
        assert first.wait(60) == 0
    assert weights(scene.store) == unbroken
    assert scene.starts() == [1, 2, 3]


def test_submitit_requeues_a_preempted_job_and_fails_a_dead_one(scene, unbroken):
    scene.order({"train 1": "SIGKILL", "train 2": "wait"})
    with scene.command("seed=1,2", "hydra/launcher=submitit_local") as process:
        (job,) = scene.waiting(1)
        wait_until(lambda: statuses(scene.store)[0] == "failed")
        os.kill(job, signal.SIGTERM)  # Slurm's pre-emption sends both
        time.sleep(0.2)
        assert alive(job)
        os.kill(job, signal.SIGUSR2)
        wait_until(lambda: not alive(job))
        scene.relent()
        assert process.wait(300) == 1
        assert "ended without a result" in process.stdout.read()
    (result,) = results(scene.store)
    assert (result["weights_sha256"], result["resumes"]) == (unbroken[2], 1)
    assert scene.starts() == [1, 2]


def test_stopping_the_command_cancels_submitted_jobs(scene):
    scene.order({"train 1": "wait"})
    with scene.command("seed=1", "hydra/launcher=submitit_local") as process:
        (job,) = scene.waiting(1)
        process.terminate()
        assert process.wait(60) == 143
        wait_until(lambda: not alive(job))
    assert statuses(scene.store) == ["partial"]


def test_gpu_jobs_are_checked_on_a_login_node(scene, capsys):
    cluster = [*scene.settings, "hydra/launcher=slurm", "dry_run=true", "-m"]
    assert main([*cluster, "device=auto", "seed=1,2"]) == 0
    output = capsys.readouterr().out
    assert "on cuda in bf16" in output and "No estimate for 2 of the runs" in output
    cl_sweeps.run(*scene.settings, "seed=1", "precision=fp32")
    assert main([*cluster, "device=auto", "seed=1,2", "precision=fp32"]) == 0
    assert "seed=2  about" in capsys.readouterr().out
    assert main([*cluster, "device=cuda", "hydra.launcher.gpus_per_node=null"]) == 2
    assert "gpus_per_node=1" in capsys.readouterr().err
