"""The manual's commands run, and its links lead somewhere. test_tutorials.py runs the README and the tutorials."""

import re
import shlex
import shutil
import sys

import pytest
from commands import ROOT
from pages import COMMANDS, FIRST_PAGES, broken_links, commands, fences, files, run_module

from cl_sweeps.report.figures import Figures

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
SWEEPING = ("cl_sweeps", "cl_sweeps.reproduce")


@pytest.fixture
def saved_files(page, tmp_path, monkeypatch):
    """The page's files, in the working folder. Other tests import modules of the same names from `examples`."""
    modules = [file.removesuffix(".py") for file in files(page) if file.endswith(".py")]
    monkeypatch.setattr(sys, "path", list(sys.path))
    for module in modules:
        monkeypatch.delitem(sys.modules, module, raising=False)
    for file, text in files(page).items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text, encoding="utf-8")
    yield
    for module in modules:
        sys.modules.pop(module, None)


def name(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) and page not in FIRST_PAGES], ids=name)
def test_the_commands_of_a_page_run_in_order(page, saved_files, tiny, tmp_path, monkeypatch, capsys):
    """In this process, on a few of the quick benchmark's images, and with no W&B and no figures."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    if (recorded := ROOT / "multirun/recorded").exists():
        shutil.copytree(recorded, tmp_path / "multirun/recorded")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Figures, "all", lambda self: [])
    cheap = [setting for setting in tiny if setting.startswith(("data.path=", "device=", "threads=", "wandb."))]
    for words in commands(page):
        command = shlex.join(words)
        if words[:2] == ["mkdir", "-p"]:  # for the page's files, which are saved already
            continue
        assert command.startswith("python -m cl_sweeps"), f"{command} belongs in a `console` block"
        module, *arguments = words[2:]
        if module in SWEEPING:  # first, so that what the page types wins
            arguments = [*cheap, "workers=1", *arguments]
        status = run_module(module, arguments)
        errors = capsys.readouterr().err
        assert (status, "failed" in errors) == (0, False), f"{command}\n{errors}"


@pytest.mark.parametrize("page", ["strategies.md", "backbones.md"])
def test_the_files_of_a_page_are_those_of_the_examples(page):
    shown = {ROOT / "examples" / file: text for file, text in files(ROOT / "docs" / page).items()}
    shipped = [path for path in shown if path.exists()]
    assert shipped
    for path in shipped:
        assert path.read_text(encoding="utf-8").endswith(shown[path]), path  # the page leaves out the docstring


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_command_hides_in_another_kind_of_block(page):
    for fence in fences(page):
        assert fence.info in COMMANDS or not re.search(r"^\W*python -m ", fence.content, re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_relative_links_and_anchors_resolve(page):
    assert not broken_links(page)
