"""What a page of the manual holds: its commands, files and links."""

import re
import shlex
from importlib import import_module
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

from commands import ROOT
from markdown_it import MarkdownIt

FIRST_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/tutorials/*.md"))]  # what a newcomer follows
COMMANDS = ("sh", "console")  # the kinds of block that hold them


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def fences(page):
    return [token for token in tokens(page) if token.type == "fence"]


def commands_in(fence):
    lines = fence.content.replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def commands(page):
    return [words for fence in fences(page) if fence.info == "sh" for words in commands_in(fence)]


def title(fence):
    """The FILE of a block with a title="FILE"."""
    found = re.search(r'title="(.+)"', fence.info)
    return found and found[1]


def files(page):
    return {title(fence): fence.content for fence in fences(page) if title(fence)}


def run_module(module, arguments):
    """`python -m module`, in this process. It gives the exit status."""
    is_package = find_spec(module).submodule_search_locations is not None
    home = "cl_sweeps.cli" if module == "cl_sweeps" else f"{module}.__main__" if is_package else module
    try:
        return import_module(home).main(arguments)
    except SystemExit as stop:  # argparse's --help
        return stop.code


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    headings = (found[i + 1].children for i, token in enumerate(found) if token.type == "heading_open")
    titles = ("".join(part.content for part in parts) for parts in headings)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    parts = (part for token in tokens(page) for part in token.children or [])
    broken = []
    for address in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
        link = urlsplit(unquote(address))
        target = page.parent / link.path if link.path else page
        if not link.scheme and not (target.exists() and (not link.fragment or link.fragment in anchors(target))):
            broken.append(address)
    return broken
