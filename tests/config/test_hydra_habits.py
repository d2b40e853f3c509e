"""What docs/hydra.md says works, works; and the rest is refused with the reason."""

import os
import pty
import select
import shlex
import subprocess
import sys

import pytest
import yaml
from commands import cli
from hydra.core.hydra_config import HydraConfig

from cl_sweeps.cli import main, parser
from cl_sweeps.config.completion import completions


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    files = {
        "experiment/slow.yaml": "method: er\nlr: 0.01\n",
        "experiment/long.yaml": "# @package _global_\ndefaults: [slow, _self_]\nepochs: 9\n",
        "experiment/paper/one.yaml": "lr: 0.02\n",
        "experiment/grid.yaml": "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '1,2'}}}\n",
        "hydra/launcher/ours.yaml": "defaults: [slurm, _self_]\npartition: long\n",
        "method/mine.yaml": "method: {lr: 0.2}\n",
    }
    for name, text in files.items():
        (path := tmp_path / "my" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(HydraConfig.instance(), "cfg", None)  # as in a new process. `--cfg all` sets it


@pytest.mark.parametrize(
    ("typed", "setting", "expected"),
    [
        ("+experiment=slow", "lr", [0.01]),
        ("experiment=slow", "lr", [0.01]),
        ("++experiment=slow lr=0.5", "lr", [0.5]),
        ("+experiment=paper/one", "lr", [0.02]),
        ("+experiment=[long,paper/one]", "lr", [0.02]),
        ("+experiment=slow,long -m", "epochs", [5, 9]),
        ("+experiment=grid", "seed", [1, 2]),
        ("+method=er ++lr=0.3", "method", ["er"]),
        ("method=glob(der*,exclude=der) -m", "method", ["derpp"]),
        ("seed=range(0,5,2) -m", "seed", [0, 2, 4]),
    ],
)
def test_these_choose_jobs(capsys, typed, setting, expected):
    assert main(["--config-dir", "my", *shlex.split(typed), "--cfg", "job"]) == 0
    assert [job[setting] for job in yaml.safe_load_all(capsys.readouterr().out)] == expected


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ("+experiment=slow", "Add --config-dir my"),
        ("method=mine", "Add --config-dir my"),
        ("+experiment=nowhere", "--config-dir needs a folder experiment"),
        ("-cd my +experiment=slwo", "Did you mean slow?"),
        ("-cd my +experiment=slow,grid -m", "+experiment=grid sets hydra.sweeper.params.seed"),
        ("-cd my -cd .", "takes one folder"),
        ("hydra/sweeper=optuna", "use tune=30"),
        ("hydra/launcher=nowhere", "Choose from: basic, joblib"),
        ("hydra.searchpath=[file://my]", "--config-dir"),
        ("'+hydra.sweeper.params={seed:1}'", "list the values"),
        ("class_order=${hydra:job.num}", "before any job starts"),
        ("~addon", "choose another"),
        ("--cfg all seed=1,2 -m", "use --cfg job"),
        ("-sc", "install=bash"),
        ("-sc install=fish", "for bash"),
    ],
)
def test_these_are_refused(capsys, typed, reason):
    assert main([*shlex.split(typed), *([] if "-sc" in typed else ["dry_run=true"])]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert reason in message


def test_hydras_listings(capsys):
    assert main(["-cd", "my", "hydra/launcher=ours", "store=there", "--cfg", "hydra", "--resolve"]) == 0
    shown = yaml.safe_load(capsys.readouterr().out)
    assert (shown["sweep"]["dir"], shown["launcher"]["partition"]) == ("there", "long")
    # In a process of its own, since Hydra takes over logging to print this.
    assert "experiment/slow" in cli("-cd", "my", "experiment=slow", "--info", "defaults").stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("meth", ["method="]),
        ("method=der", ["method=der", "method=derpp"]),
        ("method=er,id", ["method=er,ider"]),
        ("opt", ["optimizer."]),
        ("optimizer.m", ["optimizer.milestones=", "optimizer.momentum="]),
        ("optimizer.name=a", ["optimizer.name=adam", "optimizer.name=adamw"]),
        ("dry_run=t", ["dry_run=true"]),
        ("memory=res", ["memory=reservoir"]),
        ("method=icf,er strategies.icf.mar", ["strategies.icf.margin="]),
        ("method=er strategies.icf.mar", []),
        ("hydra/launcher=slurm hydra.launcher.part", ["hydra.launcher.partition="]),
        ("--config-dir my +exp", ["+experiment="]),
        ("--config-dir=my +experiment=s", ["+experiment=slow"]),
        ("--cfg j", ["job"]),
        ("--conf", ["--config-dir"]),
        ("--config-dir m", []),
        ("data.path=m", []),
    ],
)
def test_completions(line, expected):
    *before, word = line.split(" ")
    assert completions(before, word, parser()) == expected


def test_tab_in_a_real_bash():
    """Each line is completed, and then made an `echo`. Another completion of `python` goes on working."""
    python = shlex.quote(sys.executable)
    echo = "\x01echo LINE\n"
    keys = [
        "other() { COMPREPLY=(theirs); }; complete -F other python\n",
        f'eval "$({python} -m cl_sweeps -sc install=bash)"\n',
        f"PATH=$(dirname {python}):$PATH\n",
        f"python -m cl_sweeps method=er,derp\t data.path=m\t{echo}",
        f"python script.py t\t{echo}",
        'eval "$(python -m cl_sweeps -sc uninstall=bash)"; complete -p python; exit\n',
    ]
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    environment = os.environ | {"TERM": "dumb", "INPUTRC": os.devnull, "HISTFILE": os.devnull}
    printed = b""
    with subprocess.Popen(["bash", "--norc", "-i"], env=environment, start_new_session=True, **streams) as bash:
        os.write(ours, "".join(keys).encode())
        while bash.poll() is None or select.select([ours], [], [], 0)[0]:
            if select.select([ours], [], [], 0.1)[0]:
                printed += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    lines = printed.decode().splitlines()
    assert "LINEpython -m cl_sweeps method=er,derpp data.path=my/" in lines
    assert "LINEpython script.py theirs" in lines
    assert "complete -F other python" in lines
