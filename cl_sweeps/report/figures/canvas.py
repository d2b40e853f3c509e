"""How figures look. Margins are fixed in inches, because automatic layout would double the time of a report."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7B3294", "#222222", "#8C613C", "#999999")
MARKERS = "osD^vP<X>h"
WIDTH, LEFT, RIGHT, BOTTOM, LINE = 6.0, 0.65, 0.15, 0.48, 0.155  # inches
CHARACTERS = 88  # of small text that fit across a figure
MAX_TEXT_LINES = 12  # of a label. Its last words may be all that tells it from the next
MAX_NAME = 18  # characters of a class's or a domain's name on an axis
NAME_FONT, NAME_LINE = FontProperties(size=7), 0.105
STYLE = {
    "text.parse_math": False,  # a $ in a name is text
    "font.size": 9,
    "axes.titlesize": 8,
    "legend.fontsize": 8,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#666666",
    "axes.titley": 1.0,  # spares a search for the place of each title
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


@dataclass
class Picture:
    name: str
    title: str
    caption: str
    files: dict[str, bytes]  # by extension


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def pen(index: int) -> dict[str, str]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def shortened(name: str) -> str:
    """On one line, with both its ends: names often share their start."""
    name, half = " ".join(name.split()), MAX_NAME // 2
    return name if len(name) <= MAX_NAME else f"{name[:half]}…{name[1 - half :]}"


def room_for(names: Sequence[str]) -> float:
    """The inches that these need beside an axis, beyond what numbers do."""
    widths = [text_to_path.get_text_width_height_descent(name, NAME_FONT, ismath=False)[0] for name in names]
    return max(0, max(widths, default=0) / 72 - 0.12)


def name_ticks(axis: Axis, names: Sequence[str], inches: float, *, outer: bool, rotation: int) -> None:
    """As many of the names as fit."""
    stride = math.ceil(len(names) * NAME_LINE / inches)
    labels = names[::stride] if outer else [""] * len(names[::stride])
    axis.set_ticks(range(1, len(names) + 1, stride), labels, fontsize=NAME_FONT.get_size(), rotation=rotation)


class Canvas:
    """One plot, or a grid of titled panels, with a legend below."""

    def __init__(
        self,
        x: str,
        y: str,
        *,
        legend: Sequence[tuple[str, dict[str, str]]] = (),
        panels: Sequence[str] = ("",),
        square: bool = False,
        x_names: Sequence[str] | None = None,
        y_names: Sequence[str] | None = None,
    ) -> None:
        """Names stand at the places 1, 2, ... of an axis, in place of numbers, beside the outer panels only."""
        x_names, y_names = ([shortened(name) for name in names or ()] for names in (x_names, y_names))
        margin = LEFT + room_for(y_names)
        across = round(CHARACTERS * (WIDTH - margin) / (WIDTH - LEFT))
        columns = min(len(panels), 3) if len(panels) != 4 else 2
        rows = math.ceil(len(panels) / columns)
        titles = [
            textwrap.fill(title, across // columns - 4, max_lines=MAX_TEXT_LINES, placeholder="…") for title in panels
        ]
        names = [textwrap.fill(name, CHARACTERS - 6, max_lines=MAX_TEXT_LINES, placeholder="…") for name, _ in legend]
        legend_columns = max(1, min(4, (CHARACTERS + 8) // (max(map(len, names), default=0) + 7)))
        legend_lines = math.ceil(sum(name.count("\n") + 1 for name in names) / legend_columns)
        top = 0.12 + LINE * max(len(title.splitlines()) for title in titles)
        bottom = BOTTOM + 0.1 + 1.12 * LINE * legend_lines if legend else BOTTOM
        caption_height = bottom - 0.4
        bottom += room_for(x_names)
        gap = 0.42
        width = (WIDTH - margin - RIGHT - gap * (columns - 1)) / columns
        height = {1: 2.7, 2: 1.8, 3: 1.4}[columns] if not square else min(width, 2.7)
        total = bottom + rows * (height + top) + (rows - 1) * 0.25
        self.figure = Figure(figsize=(WIDTH, total))
        self.panels: list[Axes] = []
        for index, title in enumerate(titles):
            row, column = divmod(index, columns)
            left, low = margin + column * (width + gap), bottom + (rows - 1 - row) * (height + top + 0.25)
            axes = self.figure.add_axes((left / WIDTH, low / total, width / WIDTH, height / total))
            axes.set_title(title)
            axes.xaxis.set_major_locator(
                MaxNLocator(8 if columns == 1 else 4, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
            )
            axes.yaxis.set_major_locator(MaxNLocator(6 if columns == 1 else 4, steps=[1, 2, 5, 10]))
            if x_names:
                name_ticks(axes.xaxis, x_names, width, outer=index + columns >= len(titles), rotation=90)
            if y_names:
                name_ticks(axes.yaxis, y_names, height, outer=column == 0, rotation=0)
            self.panels.append(axes)
        self.axes = self.panels[0]
        self.figure.text((margin + WIDTH - RIGHT) / 2 / WIDTH, caption_height / total, x, ha="center")
        self.figure.text(0.06 / WIDTH, (bottom + total - top) / 2 / total, y, va="center", rotation=90)
        if legend:
            handles = [Line2D([], [], **style) for _, style in legend]  # type: ignore[arg-type]
            self.figure.legend(handles, names, loc="lower center", ncols=legend_columns, frameon=False)

    def picture(self, name: str, title: str, caption: str) -> Picture:
        png, pdf = io.BytesIO(), io.BytesIO()
        self.figure.savefig(png, format="png", dpi=160, pil_kwargs={"compress_level": 3})
        self.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Title": title})
        return Picture(name, title, caption, {"png": png.getvalue(), "pdf": pdf.getvalue()})
