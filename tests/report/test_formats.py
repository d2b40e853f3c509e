"""Whatever a name holds stays text in every format."""

import csv
import itertools
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from pylatexenc.latexencode import get_builtin_uni2latex_dict
from records import save, seeds_of
from typesetting import compiled, needs_latex, pdf_text

from cl_sweeps.report.formats import Table
from cl_sweeps.report.latex import latex

AWKWARD = ["=SUM(A1)", "<b>a&amp;b</b>", "_x_ $y^$ 5% #1", "[a](b)|c \\d{e}~ *f* --g é 猫", "ąж ð þ « 😀"]


class Texts(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.texts, self.tags = [], []
        self.feed(page)

    def handle_data(self, data):
        self.texts.append(data)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """The report of a store that holds only result.json files, made by the command, which must not import torch."""
    root = tmp_path_factory.mktemp("awkward")
    for name, weight in itertools.product(AWKWARD, [0.0, 1.0]):
        save(root, seeds_of(name, [40 + weight, 50, 70], **{"lambda": weight}))
    script = (
        "import sys; from cl_sweeps.report.__main__ import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, root], check=True)
    return root / "report"


def test_names_stay_text_in_html_markdown_and_csv(awkward):
    expected = {f"{name} lambda=1 buffer=200" for name in AWKWARD}
    page = Texts((awkward / "index.html").read_text())
    rendered = Texts(MarkdownIt().enable("table").render((awkward / "quick/results.md").read_text()))
    assert set(AWKWARD) <= set(page.texts)
    assert expected <= set(rendered.texts)
    with (awkward / "quick/results.csv").open(encoding="utf-8") as file:
        rows = {row["condition"]: row for row in csv.DictReader(file)}
    assert {"'" * label.startswith("=") + label for label in expected} <= set(rows)
    assert float(rows["'=SUM(A1) lambda=1 buffer=200"]["accuracy"]) == pytest.approx(161 / 3)


def test_names_stay_text_in_figures(awkward):
    text = pdf_text(awkward / "quick/accuracy_over_tasks.pdf")
    assert all(name in text for name in AWKWARD[:3])


@needs_latex
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_compiles(awkward, tmp_path, packages):
    printed = compiled("".join(rf"\input{{{path}}}\clearpage" for path in awkward.glob("*/*.tex")), packages, tmp_path)
    assert packages == "booktabs" or b"Overfull \\hbox" not in printed
    text = pdf_text(tmp_path / "all.pdf")
    assert all(part in text for part in ("=SUM(A1)", "<b>a&amp;b</b>", "5% #1", "--g", "U+0436"))


@needs_latex
def test_any_character_compiles_in_a_table_of_any_size(tmp_path):
    codes = sorted({*range(0x250), *get_builtin_uni2latex_dict(), 0x732B, 0x1F600, 0xD800, 0xFEFF})
    rows = [{"name": f"{chr(code)}x{chr(code)}"} for code in codes] + [{"name": "long " * 2000}]
    tables = [Table("all", "All", [], rows)]
    for start in range(0, len(codes), 200):
        tables.append(Table("some", "Some", [" ".join(map(chr, codes[start : start + 200]))], rows[:1]))
    compiled("\\clearpage\n".join(map(latex, tables)), "booktabs,graphicx", tmp_path)
    assert "Missing character" not in (tmp_path / "all.log").read_text(encoding="latin-1")
