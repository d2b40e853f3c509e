"""The README and the tutorials, followed from top to bottom in an empty folder.

Every block is a file to save, commands, or output. Every command is run, unless it installs something or needs a
download; the settings of the latter are checked. Anything else fails the test, so no block goes untested.
"""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from commands import ROOT
from pages import COMMANDS, FIRST_PAGES, commands_in, fences, run_module, title
from sample_data import save
from slurm_site import open_site

from cl_sweeps import cli
from cl_sweeps.config.composer import Composer
from cl_sweeps.config.overrides import key_of, quote_paths
from cl_sweeps.config.presets import make_settings, make_source
from cl_sweeps.config.request import Request
from cl_sweeps.errors import SettingError
from cl_sweeps.report.figures import Figures
from cl_sweeps.reproduce import __main__ as reproduce
from cl_sweeps.reproduce.studies import choose, last_of_each

ONLY_READ = ("text", "latex")  # kinds of block
QUIET = ["device=cpu", "threads=1", "workers=1", "wandb.mode=disabled"]


def jobs_of(module, arguments):
    """Composing them checks the command's settings."""
    if module == "cl_sweeps":
        flags = cli.parser().parse_intermixed_args(arguments)
        composer, sweeps = Composer(*flags.config_dir), [flags.overrides]
    else:
        flags = reproduce.parser().parse_intermixed_args(arguments)
        composer, studies = Composer(), choose(flags.study)
        scale = flags.scale or reproduce.default_scale(studies)
        sweeps = [last_of_each([f"study={one.name}", *one.at_scale(scale), *flags.settings]) for one in studies]
    return [job for sweep in sweeps for job in Request(composer, quote_paths(sweep), multirun=True).jobs]


def needs_download(job):
    return job.config.encoder is not None or make_source(job).name not in ("quick", "custom")


def shortened(word):
    """At most two trials, and two seeds."""
    if key_of(word) == "tune":
        return "tune=2"
    return ",".join(word.split(",")[:2]) if re.fullmatch(r"seed=[\d,]+", word) else word


class Reader:
    """One who types what a page says. Runs are cut to one epoch, on a few images in place of the bundled ones."""

    def __init__(self, few_images, capsys):
        self.few_images, self.capsys = few_images, capsys

    def follow(self, fence):
        if title(fence):
            Path(title(fence)).write_text(fence.content, encoding="utf-8")
        elif fence.info in COMMANDS:
            for words in commands_in(fence):
                self.type(words)
        else:
            assert fence.info in ONLY_READ, f"Nothing tests this `{fence.info}` block:\n{fence.content}"

    def type(self, words):
        match words:
            case ["pip", "install", *_]:
                pass
            case ["make", target]:
                assert re.search(rf"^{target}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
            case ["mkdir" | "cat" | "ls", *_]:
                subprocess.run(words, check=True)
            case ["python", "-m", module, *arguments] if module.startswith("cl_sweeps"):
                self.run(module, list(map(shortened, arguments)))
            case ["python", script, *_]:
                with patch.object(sys, "argv", words[1:]):
                    runpy.run_path(script, run_name="__main__")
            case _:
                pytest.fail(f"Nothing tests this command: {shlex.join(words)}")

    def run(self, module, arguments):
        if module in ("cl_sweeps", "cl_sweeps.reproduce") and "--help" not in arguments:
            jobs = jobs_of(module, arguments)
            if any(map(needs_download, jobs)):
                for job in jobs:
                    make_settings(job)
                return
            data = [self.few_images] if make_source(jobs[0]).name == "quick" else []
            seed = ["seed=0"] if module == "cl_sweeps.reproduce" else []
            arguments = [*data, *seed, "epochs=1", *QUIET, *arguments]  # first, so that what the page types wins
        status = run_module(module, arguments)
        errors = self.capsys.readouterr().err
        assert (status, "failed" in errors) == (0, False), f"{module} {shlex.join(arguments)}\n{errors}"


@pytest.fixture
def reader(tiny, tmp_path, monkeypatch, capsys):
    """With a cluster, and photographs in ~/birds."""
    open_site(tmp_path, [], monkeypatch)
    with np.load(tiny[0].partition("=")[2]) as data:
        for number, (image, label) in enumerate(zip(data["x_test"], data["y_test"], strict=True)):
            save(tmp_path / f"birds/{label}/{number}.png", image.squeeze())
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(Figures, "all", lambda self: [])
    return Reader(tiny[0], capsys)


@pytest.mark.parametrize("page", FIRST_PAGES, ids=lambda page: page.name)
def test_a_page_can_be_followed(page, reader):
    for fence in fences(page):
        reader.follow(fence)


@pytest.mark.parametrize("block", ["sh\nsort results.csv", "console\npython -m cl_sweeps lamda=1", "python\nprint(1)"])
def test_an_untested_or_wrong_block_does_not_slip_by(block, reader, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises((AssertionError, pytest.fail.Exception, SettingError), match=r"Nothing tests|lamda"):
        reader.follow(*fences(page))
