"""Ways to drive the product from a test as a user would, and to make a job from settings."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from cl_sweeps.config.composer import CONF, Composer
from cl_sweeps.config.request import Request
from cl_sweeps.sweep.hardware import Hardware
from cl_sweeps.sweep.jobs import JobList

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "cl_sweeps"]
CLOSED_FORM = ["fecam", "ncm", "ranpac", "ridge", "slda"]  # they need an encoder, with which `best` is one of them
METHODS = sorted(path.stem for path in (CONF / "method").glob("*.yaml") if path.stem not in CLOSED_FORM)  # on pixels
ADDONS = sorted(path.stem for path in (CONF / "addon").glob("*.yaml") if path.stem != "none")
LONG_BEST = "method=best strategies.turns.min_epochs=0 strategies.turns.min_steps=0"  # as in long training
RECIPES = [*(f"method={method}" for method in METHODS), *(f"method=er addon={addon}" for addon in ADDONS), LONG_BEST]


def reference(name):
    """A file of values from the papers' code, which is not part of the project."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"the reference file ../shared/{name} is absent")
    return path


def cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)


def results(store):
    return [json.loads(path.read_text()) for path in sorted(Path(store).glob("runs/*/result.json"))]


@cache
def composer():
    return Composer()


def make_job(*overrides):
    (overrides,) = composer().expand(list(overrides))
    return JobList([composer().compose(overrides)], Hardware(None)).jobs[0]


def job_list(*overrides, config_dir=None):
    """All the jobs of a command, on the CPU."""
    source = Composer(config_dir) if config_dir else composer()
    return JobList(Request(source, ["device=cpu", *overrides], multirun=True).jobs, Hardware(None))
