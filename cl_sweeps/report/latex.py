"""A table as LaTeX that plain pdflatex compiles with booktabs alone, whatever text it holds."""

import re
from functools import cache

from pylatexenc.latexencode import get_builtin_uni2latex_dict

from cl_sweeps.report.formats import Table

MAX_ROWS = 45  # of one float: more do not fit a page, and TeX cannot measure a box of some thousands
MAX_CHARACTERS = 120  # of a cell on one line, for the same reason

# A row that starts with [ or * would become an argument of the \\ before it, and -- would become a dash.
OWN_SPELLINGS = {
    **{"[": "{[}", "*": "{*}", "-": "-{}", "–": "--", "−": "$-$", "|": r"\textbar{}", "$": r"{\char36}"},
    **{"±": r"$\pm$", "×": r"$\times$", "°": r"$^\circ$", "µ": r"$\mu$", "“": "``", "”": "''", "‘": "`", "’": "'"},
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
    lines = table.lines()
    alignment = ""
    for numeric, cells in zip(table.columns.values(), zip(*lines, strict=True), strict=True):
        if max(map(len, cells)) > MAX_CHARACTERS:
            alignment += r"p{\linewidth}"
        else:
            alignment += "r" if numeric else "l"
    header, *rows = (" & ".join(map(escape, line)) + r" \\" for line in lines)
    floats = []
    for start in range(0, len(rows), MAX_ROWS):
        caption = f"{table.title}, continued." if start else f"{table.title}. {table.caption}"
        floats.append(one_float(escape(caption), alignment, header, rows[start : start + MAX_ROWS]))
    comment = r"% Needs \usepackage{booktabs}. With \usepackage{graphicx}, a wide table shrinks to fit."
    return comment + "\n" + "\\clearpage\n".join(floats)


def one_float(caption: str, alignment: str, header: str, rows: list[str]) -> str:
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\caption{{{caption}}}",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
