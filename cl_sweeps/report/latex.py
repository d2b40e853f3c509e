"""A table as LaTeX that plain pdflatex compiles with booktabs alone, whatever text it holds."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby

from pylatexenc.latexencode import get_builtin_uni2latex_dict

from cl_sweeps.report.choices import CHOICES
from cl_sweeps.report.formats import Cell, Numbers, Table, text_of
from cl_sweeps.report.headings import stacked_headings

MAX_ROWS = 45  # of one float: more do not fit a page, and TeX cannot measure a box of some thousands
MAX_CHARACTERS = 120  # of a cell on one line, for the same reason
MAX_COLUMNS = 8  # of scores in one float of the paper's table: more would shrink past reading

# A row that starts with [ or * would become an argument of the \\ before it, and -- would become a dash.
OWN_SPELLINGS = {
    **{"[": "{[}", "*": "{*}", "-": "-{}", "–": "--", "−": "$-$", "|": r"\textbar{}", "$": r"{\char36}"},
    **{"±": r"$\pm$", "×": r"$\times$", "°": r"$^\circ$", "µ": r"$\mu$", "“": "``", "”": "''", "‘": "`", "’": "'"},
    **{"†": r"$\dagger$", "‡": r"$\ddagger$", "↑": r"$\uparrow$", "↓": r"$\downarrow$"},
}
# Other commands need a package or a font beyond TeX's own, as \k for ą and \cyrzh for ж do.
TEXT_COMMANDS = r"""
    ' ` ^ " ~ = . u v H c d b r i j o O l L ae AE oe OE aa AA ss # % & _ { }
    textbackslash textasciitilde textasciicircum textemdash textendash textellipsis textexclamdown textquestiondown
"""
MATH_COMMANDS = """
    ensuremath leq geq neq approx infty Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega alpha beta gamma
    delta epsilon varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma varsigma tau upsilon phi varphi
    chi psi omega
"""


def is_plain(code: str) -> bool:
    commands = set(re.findall(r"\\([A-Za-z]+|.)", code))
    allowed = TEXT_COMMANDS + MATH_COMMANDS if "ensuremath" in commands else TEXT_COMMANDS
    lone_accent = re.search(r"""\\['`^"~=.]$""", code)  # it would take whatever follows for its letter
    return commands <= set(allowed.split()) and not lone_accent


@cache
def spelling(character: str) -> str:
    """A character that TeX's own fonts lack is written as its code, as in <U+0436>, so that names stay distinct."""
    if character in OWN_SPELLINGS:
        return OWN_SPELLINGS[character]
    known = get_builtin_uni2latex_dict().get(ord(character))
    if known is None and character.isascii() and character.isprintable():
        return character
    if known and is_plain(known):
        return f"{{{known}}}" if re.search(r"\\[A-Za-z]+$", known) else known  # or the next letter would join its name
    return rf"\ensuremath{{\langle}}U+{ord(character):04X}\ensuremath{{\rangle}}"


def escape(text: str) -> str:
    return re.sub(r"-\{\}(?!-)", "-", "".join(map(spelling, " ".join(text.split()))))


def latex(table: Table) -> str:
    floats: list[str] = []
    for part in parts(table):
        caption = f"{table.title}, continued." if floats else f"{table.title}. {table.caption}"
        label = rf"\label{{{table.label}}}" if table.label and not floats else ""
        floats.append(one_float(rf"\caption{{{escape(caption)}}}{label}", tabular(part)))
    comment = r"% Needs \usepackage{booktabs}. With \usepackage{graphicx}, a wide table shrinks to fit."
    if table.label:
        comment += f"\n% The next report replaces this file. Choose its columns and names in the store's {CHOICES}."
    return comment + "\n" + "\\clearpage\n".join(floats)


def parts(table: Table) -> Iterator[Table]:
    """Pieces that each fit a page. A table with headings is also cut between its groups of columns."""
    pieces = [table]
    if table.headings:
        first = next(iter(table.columns))
        blocks: list[list[str]] = [[]]
        for _, group in groupby(table.headings, lambda name: table.headings[name].levels[:-1]):
            names = list(group)
            if blocks[-1] and len(blocks[-1]) + len(names) > MAX_COLUMNS:
                blocks.append([])
            blocks[-1] += names
        rows = [
            [{name: row[name] for name in (first, *block)} for row in table.rows if any(map(row.get, block))]
            for block in blocks
        ]
        pieces = [replace(table, rows=kept) for kept in rows]
    for piece in pieces:
        for start in range(0, len(piece.rows), MAX_ROWS):
            yield replace(piece, rows=piece.rows[start : start + MAX_ROWS])


def tabular(table: Table) -> list[str]:
    columns, lines = table.columns, table.lines()
    alignment = ""
    for name, cells in zip(columns, zip(*lines, strict=True), strict=True):
        if max(map(len, cells[1:] if name in table.headings else cells)) > MAX_CHARACTERS:
            alignment += r"p{\linewidth}"
        else:
            alignment += "c" if name in table.headings else "r" if columns[name] else "l"
    header = stacked_header(table) if table.headings else [line_of(map(escape, columns))]
    rows = [line_of(cell_code(row.get(name)) for name in columns) for row in table.rows]
    return [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", *header, r"\midrule", *rows, r"\bottomrule"]


def line_of(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def cell_code(cell: Cell) -> str:
    """A mark takes no room, so that the numbers of a column stay in line."""
    if not isinstance(cell, Numbers):
        return escape(text_of(cell))
    code = rf"\textbf{{\boldmath {escape(cell.text)}}}" if cell.bold else escape(cell.text)
    return rf"{code}\rlap{{\textsuperscript{{{escape(cell.mark)}}}}}" if cell.mark else code


def stacked_header(table: Table) -> list[str]:
    """A line for each level of the headings, with a rule under each cell that spans columns."""
    upper, last = stacked_headings(table)
    lines = []
    for level in upper:
        cells, rules, start = [""], [], 2
        for text, width in level:
            cells.append(rf"\multicolumn{{{width}}}{{c}}{{{escape(text)}}}")
            if text:
                rules.append(rf"\cmidrule(lr){{{start}-{start + width - 1}}}")
            start += width
        lines += [line_of(cells), " ".join(rules)]
    return [*lines, line_of(map(escape, [next(iter(table.columns)), *last]))]


def one_float(caption: str, body: list[str]) -> str:
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small",
        caption,
        r"\smallskip",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        *body,
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
