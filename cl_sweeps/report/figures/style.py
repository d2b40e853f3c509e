"""The font and the sizes of a paper's figures, and how text is measured, wrapped and written."""

import atexit
import shutil
import tempfile
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from string import ascii_letters, digits, punctuation

import matplotlib.style
from fontTools import subset
from matplotlib.font_manager import FontEntry, FontProperties, fontManager
from matplotlib.textpath import text_to_path

COMMON_CHARACTERS = f"{ascii_letters}{digits}{punctuation} λ−…"
FONTS = ["cl_sweeps", "STIXGeneral", "DejaVu Sans"]  # a character comes from the first that has it
LARGE, SMALL, TINY = 9, 8, 7  # points: axis labels; ticks, titles and legends; names of classes
MAX_TEXT_LINES = 12  # of a label. Its last words may be all that tells it from the next
INK, FAINT = "#222222", "#777777"
STYLE = {
    "text.parse_math": False,  # a $ in a name is text
    "text.hinting": "no_hinting",  # so that text is as wide in a PNG as in a PDF
    "font.family": FONTS,
    "font.size": LARGE,
    "axes.titlesize": SMALL,
    "axes.titlepad": 4,
    "axes.titley": 1.0,  # spares a search for the place of each title
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": INK,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "xtick.labelsize": SMALL,
    "xtick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "xtick.major.pad": 2,
    "ytick.labelsize": SMALL,
    "ytick.major.size": 2.5,
    "ytick.major.width": 0.6,
    "ytick.major.pad": 2,
    "legend.fontsize": SMALL,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.labelspacing": 0.25,
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.7,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


@cache
def add_short_font() -> None:
    """Register the common characters of STIX, a Times, as the first of FONTS.

    Matplotlib reads a whole font for each PDF that embeds a part of it, which takes longer than drawing the figure.
    """
    folder = tempfile.mkdtemp(prefix="cl_sweeps-font-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options = subset.Options(layout_features=[], legacy_kern=True, hinting=False)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB"]
    subsetter, path = subset.Subsetter(options), str(Path(folder, "short.ttf"))
    subsetter.populate(text=COMMON_CHARACTERS)
    with subset.load_font(Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf"), options) as font:
        subsetter.subset(font)
        font["OS/2"].sTypoAscender, font["OS/2"].sTypoDescender = 750, -250  # STIX leaves room for formulas
        font["OS/2"].sTypoLineGap = 150
        font.save(path)
    fontManager.ttflist.append(FontEntry(fname=path, name=FONTS[0], weight=400, size="scalable"))


@contextmanager
def styled() -> Iterator[None]:
    """Figures are made and saved inside this, whatever the user's own Matplotlib settings are."""
    add_short_font()
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


@lru_cache(maxsize=1024)
def text_width(text: str, size: float = SMALL) -> float:
    """The inches that its longest line takes."""
    font = FontProperties(family=FONTS, size=size)
    widths = [text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in text.splitlines()]
    return max(widths, default=0) / 72


def wrapped(text: str, inches: float, size: float = SMALL) -> str:
    lines = " ".join(text.split())
    characters = len(lines)
    while (width := text_width(lines, size)) > inches:
        characters = min(characters - 1, int(max(map(len, lines.splitlines())) * inches / width))
        lines = textwrap.fill(text, characters, max_lines=MAX_TEXT_LINES, placeholder="…", break_on_hyphens=False)
    return lines


def number(value: float, _: float | None = None) -> str:
    """A tick's label. Matplotlib's own need mathtext on a log axis, and write a factor apart on others."""
    text = f"{value / 1000:g}k" if abs(value) >= 10_000 else f"{value:g}"
    return text.replace("e-0", "e-").replace("-", "−")
