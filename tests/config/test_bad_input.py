"""Bad input gets one message that names the setting, status 2, and no runs."""

import gc
import os
import subprocess

import pytest
import torch
from commands import COMMAND, make_job, results

import cl_sweeps
from cl_sweeps.cli import main

REFUSED = {
    "lambda=abc": "lambda=abc is not valid",
    "lambda=nan": "lambda=nan is not valid",
    "lambda=0.1,1,inf": "lambda=inf is not valid",
    "lambda=true": "lambda=True is not valid",
    "lambda=0.1,": "cannot be read",
    "lambda=range(0,1,0)": "step of a range",
    "lambda=range(1,0)": "no jobs",
    "lambda=interval(0,1)": "use range()",
    "seed=range(0,1000000000000)": "more than 100,000 jobs",
    "seed=-1": "seed=-1 is not valid",
    "seed=1.5": "seed=1.5 is not valid",
    f"seed={10**300}": "from 0 to 2^256",
    "buffer=-1": "buffer=-1 is not valid",
    "method=icff": "Did you mean icf?",
    "memory=resevoir": "Did you mean reservoir?",
    "lamda=1": "Did you mean lambda?",
    "+lamda=1": "Did you mean lambda?",
    "data.pth=x": "Did you mean data.path?",
    "+optimizer.nesterov=true": "optimizer.nesterov",
    "+trainer.gradient_clip_val=0.1,1": "Did you mean optimizer.clip?",
    "+scheduler.name=cosine": "Did you mean optimizer.schedule?",
    "momentum=0.9": "Did you mean optimizer.momentum?",
    "hydra.job.chdir=true": "would have no effect",
    "optimizer.clip=${lr}": "Set lr= too",
    "optimizer=adam": "optimizer.name",
    "wandb=off": "wandb.mode",
    "~epochs": "cannot be removed",
    "precision=16": "use auto, bf16 or fp32",
    "device=gpu": "use auto, cpu, cuda or cuda:N",
    "device=cuda:99": "Use device=cpu",
    "epochs=2,0": "epochs=0 is not valid",
    "lr=${nowhere}": "nowhere",
    "workers=1,2": "give it one value",
    "store=": "give a folder",
    "hydra.sweep.dir=elsewhere": "store=",
    "hydra/launcher=nowhere": "hydra/launcher",
    "readout=nowhere": "readout=nowhere does not exist",
    "strategies.icf.margin=0.5,1.5,2.5": "strategies.icf.margin=2.5 is not valid",
    "strategies.nowhere.weight=1": "no method in this sweep has that strategy",
    "backbone._target_=nowhere.net": "nowhere.net was not found",
    "backbone._target_=cl_sweeps.backbones.convnet.nowhere": "nowhere",
}


def refusal(capsys, *arguments):
    assert main(list(arguments)) == 2
    (message,) = capsys.readouterr().err.splitlines()
    return message


@pytest.mark.parametrize("typed", REFUSED, ids=lambda typed: typed[:40])
def test_refused_before_any_run(tiny, tmp_path, capsys, typed):
    assert REFUSED[typed] in refusal(capsys, *tiny, f"store={tmp_path}", "workers=1", typed, "-m")
    assert not list(tmp_path.iterdir())


def test_cuda_without_a_gpu(tiny, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert "device=cuda is not available" in refusal(capsys, *tiny, "device=cuda")


def test_a_list_needs_the_multirun_flag(tiny, capsys):
    assert "Add -m" in refusal(capsys, *tiny, "seed=1,2")


@pytest.mark.parametrize(("typed", "meant"), [("1e-3", 0.001), (".5", 0.5), ("-1", -1), ("0", 0), ("5.", 5)])
def test_lambda_is_any_number(tiny, typed, meant):
    settings = make_job(*tiny, f"lambda={typed}").settings
    assert settings.weight == settings.strategies["icf"]["weight"] == meant


def test_extreme_seeds_and_buffers(tiny, tmp_path):
    settings = [*tiny, f"store={tmp_path}", "workers=1", "epochs=1"]
    found = cl_sweeps.run(*settings, f"seed=0,{2**255}")
    assert [result["seed"] for result in found] == [0, 2**255]
    assert found[0]["weights_sha256"] != found[1]["weights_sha256"]
    found = cl_sweeps.run(*settings, "method=icf,er,ider", f"buffer=0,{10**30}")
    assert sorted(result["buffer"] for result in found) == [0] * 3 + [10**30] * 3


@pytest.mark.parametrize("name", ["2024", "résultats d'été (1), 50% $HOME", "~/results"])
def test_a_store_is_named_as_typed(tiny, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert main([*tiny, "epochs=1", "tasks=2", f"store={name}"]) == 0
    (store,) = tmp_path.iterdir()
    assert store.name == name.removeprefix("~/")
    assert len(results(store)) == 1


def test_a_store_that_is_a_file(tiny, tmp_path, capsys):
    (tmp_path / "file").write_text("mine")
    assert "store=" in refusal(capsys, *tiny, f"store={tmp_path / 'file'}")
    assert (tmp_path / "file").read_text() == "mine"


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_store(tiny, tmp_path, capsys):
    tmp_path.chmod(0o500)
    assert "Permission denied" in refusal(capsys, *tiny, f"store={tmp_path}")


def test_help_lists_only_public_groups(capsys):
    assert main(["--help"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert any(line.startswith("method:") and "ider" in line for line in lines)
    assert not any(line.startswith("strategy:") for line in lines)


def test_a_closed_pipe_does_not_stop_a_sweep(tiny, tmp_path):
    read, write = os.pipe()
    os.close(read)
    ended = subprocess.run([*COMMAND, *tiny, f"store={tmp_path}"], stdout=write, stderr=subprocess.PIPE, text=True)
    os.close(write)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert len(results(tmp_path)) == 1


def test_a_calling_program_keeps_its_garbage_collector(tiny, tmp_path):
    frozen = gc.get_freeze_count()
    cl_sweeps.run(*tiny, f"store={tmp_path}", "epochs=1", "tasks=2")
    assert gc.isenabled()
    assert gc.get_freeze_count() <= frozen
