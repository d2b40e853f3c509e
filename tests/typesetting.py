"""LaTeX to a PDF, and a PDF to text."""

import shutil
import subprocess

import pytest

needs_latex = pytest.mark.skipif(
    not shutil.which("pdflatex"), reason="needs pdflatex (Debian: texlive-latex-recommended)"
)


def compiled(body, packages, folder, passes=1):
    """What pdflatex prints on its last pass. It writes all.pdf."""
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}\pdfpagewidth=40cm"
    (folder / "all.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}", encoding="utf-8")
    for _ in range(passes):
        done = subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=folder, capture_output=True, input=b"")
        assert done.returncode == 0, done.stdout[-1500:]
    return done.stdout


def pdf_text(path):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext (Debian: poppler-utils)")
    return subprocess.run(["pdftotext", path, "-"], capture_output=True, text=True, check=True).stdout
