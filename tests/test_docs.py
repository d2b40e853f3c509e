"""The manual's commands run, and its links lead somewhere."""

import re
import shlex
import shutil
import sys
from importlib import import_module
from urllib.parse import unquote, urlsplit

import pytest
from commands import ROOT
from markdown_it import MarkdownIt

from cl_sweeps.report.figures import Figures

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SWEEPING = ("cl_sweeps", "cl_sweeps.reproduce")


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def fences(page):
    return [token for token in tokens(page) if token.type == "fence"]


def commands(page):
    text = "".join(fence.content for fence in fences(page) if fence.info == "sh").replace("\\\n", "")
    return [words for line in text.splitlines() if (words := shlex.split(line, comments=True))]


def files(page):
    """The text of each block with a title="FILE", by that name."""
    titles = ((re.search(r'title="(.+)"', fence.info), fence.content) for fence in fences(page))
    return {title[1]: text for title, text in titles if title}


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


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    headings = (found[i + 1].children for i, token in enumerate(found) if token.type == "heading_open")
    titles = ("".join(part.content for part in parts) for parts in headings)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def name(page):
    return page.name


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=name)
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
        assert command.startswith("python -m cl_sweeps"), f"{command} belongs in a `console` block"
        module, *arguments = words[2:]
        if module in SWEEPING:  # first, so that what the page types wins
            arguments = [*cheap, "workers=1", *arguments]
        try:
            status = import_module("cl_sweeps.cli" if module == "cl_sweeps" else f"{module}.__main__").main(arguments)
        except SystemExit as stop:  # argparse's --help
            status = stop.code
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
        assert fence.info in ("sh", "console") or not re.search(r"^\W*python -m ", fence.content, re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_relative_links_and_anchors_resolve(page):
    parts = (part for token in tokens(page) for part in token.children or [])
    broken = []
    for address in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
        link = urlsplit(unquote(address))
        target = page.parent / link.path if link.path else page
        if not link.scheme and not (target.exists() and (not link.fragment or link.fragment in anchors(target))):
            broken.append(address)
    assert not broken
