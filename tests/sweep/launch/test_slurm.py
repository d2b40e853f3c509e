"""What a sweep asks of Slurm, and how it follows its jobs, against stand-ins for Slurm's commands."""

import json
import os

import pytest
from commands import results
from slurm_site import open_site

from cl_sweeps.config.composer import CONF
from cl_sweeps.store.layout import Store
from cl_sweeps.sweep.launch import sbatch

EXTRA = "+hydra.launcher.additional_parameters"


@pytest.fixture
def site(tiny, tmp_path, monkeypatch):
    return open_site(tmp_path, [*tiny, "epochs=1", "tasks=2"], monkeypatch)


NO_GPU = "hydra.launcher.gpus_per_node=null"


@pytest.mark.filterwarnings("ignore:.cpus_per_gpu. requires")
@pytest.mark.parametrize(
    ("options", "asked", "device"),
    [
        ([], {"mem": "16GB", "cpus-per-task": "4", "gpus-per-node": "1", "time": "240", "requeue": ""}, "cuda"),
        (["hydra.launcher.gres=gpu:a100:1"], {"gres": "gpu:a100:1", "gpus-per-node": None}, "cuda"),
        (["hydra.launcher.gres=scratch:9"], {"gres": "scratch:9", "gpus-per-node": "1"}, "cuda"),
        (["hydra.launcher.gres=gpu_scratch:9", NO_GPU], {"gpus-per-node": None}, "cpu"),
        (["hydra.launcher.mem_per_gpu=9G"], {"mem-per-gpu": "9G", "mem": None}, "cuda"),
        ([f"{EXTRA}.mem-per-cpu=2G"], {"mem-per-cpu": "2G", "mem": None}, "cuda"),
        (["hydra.launcher.cpus_per_gpu=3"], {"cpus-per-gpu": "3", "cpus-per-task": None}, "cuda"),
        ([f"{EXTRA}.gpus=a100:1"], {"gpus": "a100:1", "gpus-per-node": None}, "cuda"),
        ([f"{EXTRA}.gpus=1", NO_GPU], {"gpus": "1"}, "cuda"),
        ([f"{EXTRA}.gres=gpu", "hydra/launcher=submitit_slurm"], {"gres": "gpu", "time": "60"}, "cuda"),
        ([f"{EXTRA}.gpus=0"], {"gpus": "0", "gpus-per-node": None}, "cpu"),
        (["workers=1", "seed=1,2", "hydra.launcher.partition=p"], {"array": "0-1%1", "partition": "p"}, "cuda"),
    ],
)
def test_the_preset_gives_way_to_options_that_exclude_it(site, options, asked, device):
    site.on_sleep = site.press_ctrl_c
    assert site.sweep("device=auto", *options) == 130
    (accepted,) = site.accepted()
    assert {name: accepted.get(name) for name in asked} == asked
    assert {run.planned()["execution"]["device"] for run in Store(site.store).runs()} == {device}


def test_the_values_that_give_way_are_the_presets():
    preset = (CONF / "hydra/launcher/slurm.yaml").read_text().splitlines()
    assert all(f"{name}: {value}" in preset for name, value in sbatch.PRESET.items())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["hydra.launcher.mem_gb=16", "hydra.launcher.mem_per_gpu=9G"], "only one of mem_gb and mem_per_gpu"),
        (["hydra.launcher.nodes=2"], "hydra.launcher.nodes would have no effect"),
        ([f"{EXTRA}.ntasks=2"], "ntasks would have no effect"),
        ([f"{EXTRA}.array=1-4"], "cannot hold array"),
        (["workers=2", "hydra.launcher.array_parallelism=3"], "only one of them"),
        (["hydra.launcher.timeout_min=5000", "seed=1,2"], "QOSMaxWallDurationPerJobLimit"),
    ],
)
def test_a_request_that_cannot_be_met_is_one_line(site, capsys, options, message):
    assert site.sweep(*options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert site.accepted() == []


@pytest.mark.parametrize("limits", [{"queued": 3}, {"array": 2}])
def test_a_sweep_larger_than_the_sites_limits_is_submitted_bit_by_bit(site, limits):
    site.limit(**limits)
    assert site.sweep("seed=range(5)") == 0
    assert len(results(site.store)) == 5


def test_a_sweep_waits_for_room_that_the_users_other_jobs_take(site):
    site.limit(queued=1)
    (site.folder / "queue/home").mkdir(parents=True)
    (site.folder / "queue/home/7").touch()
    assert site.sweep("seed=1,2") == 0


@pytest.mark.parametrize("clusters", ["far", "'near,far'"])
def test_jobs_on_another_cluster_are_followed_and_cancelled(site, clusters, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    assert site.sweep("seed=1,2", f"{EXTRA}.clusters={clusters}") == 0
    site.on_sleep = site.press_ctrl_c
    assert site.sweep("seed=3,4", f"{EXTRA}.clusters={clusters}") == 130
    assert (len(site.accepted()), site.queue()) == (2, [])


def test_a_repeated_command_follows_the_queued_jobs(site, capsys):
    def close_terminal():
        raise OSError("gone")

    site.on_sleep = close_terminal
    assert site.sweep("seed=1,2", f"{EXTRA}.clusters=far") == 2
    site.on_sleep = site.run_one_job
    assert site.sweep("seed=1,2") == 0
    assert len(site.accepted()) == 1


def test_a_job_that_leaves_the_queue_early_fails_its_run(site, capsys):
    site.on_sleep = lambda: [job.unlink() for job in site.queue()]
    assert site.sweep() == 1
    assert "job 100 ended without a result" in capsys.readouterr().out


def test_a_job_that_dies_before_it_trains_shows_the_cause(site, capsys):
    def die():
        (site.store / ".submitit/100").mkdir(exist_ok=True)
        errors = (
            "ImportError: no torch\nW&B failed during logging\nsrun: error: node1: task 0: Exited with exit code 1\n"
        )
        (site.store / ".submitit/100/100_0_log.err").write_text(errors)
        site.queue()[0].unlink()

    site.on_sleep = die
    assert site.sweep() == 1
    assert "(ImportError: no torch)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("reason", "told"), [("PartitionTimeLimit", 1), ("launch failed requeued held", 1), ("Priority", 0)]
)
def test_jobs_that_cannot_start_are_named_once(site, caplog, reason, told):
    site.limit(reason=reason)
    site.on_sleep = lambda: site.sleeps < 3 or site.press_ctrl_c()
    assert site.sweep("seed=1,2") == 130
    assert caplog.text.count(f"({reason})") == told


def test_typed_options_overrule_sbatchs_variables_and_those_overrule_the_preset(site, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "standing")
    monkeypatch.setenv("SBATCH_TIMELIMIT", "30")
    site.on_sleep = site.press_ctrl_c
    assert site.sweep("hydra.launcher.partition=typed") == site.sweep("hydra.launcher.timeout_min=9") == 130
    assert [(job["partition"], job["time"]) for job in site.accepted()] == [("typed", "30"), ("standing", "9")]


def test_jobs_get_the_commands_environment_but_not_its_allocation(site, monkeypatch):
    allocation = {"SLURM_MEM_PER_CPU": "500", "SLURM_CPU_BIND": "mask_cpu:0xF0", "SLURM_NTASKS": "2"}
    for name, value in (allocation | {"SBATCH_EXPORT": "NONE", "SLURM_CONF": "site.conf"}).items():
        monkeypatch.setenv(name, value)
    site.on_sleep = site.press_ctrl_c
    assert site.sweep() == 130
    (job,) = site.accepted()
    assert "export" not in job and "SLURM_CONF" in job["inherited"]
    assert not allocation.keys() & set(job["inherited"])
    assert {"--export=ALL", "--cpus-per-task=4"} <= set(job["srun"])
    assert allocation.items() <= os.environ.items()


def test_a_promoted_trial_gets_a_job_for_each_stop(site):
    assert site.sweep("method=er", "tasks=3", "tune=4", NO_GPU) == 0
    trials = [json.loads(path.read_text()) for path in site.store.glob("trials/*/trial.json")]
    promoted = sum(len(trial["accuracies"]) == 3 for trial in trials)
    assert len(trials) == 4 and promoted in (2, 3) and len(results(site.store)) == 1
    assert len(list(site.store.glob(".submitit/*/*_submitted.pkl"))) == 4 + promoted + 1
