"""A figure's layout, at the size at which it is printed.

Margins are worked out in inches, because automatic layout would double the time of a report.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from cl_sweeps.report.figures.pens import Pen
from cl_sweeps.report.figures.style import FAINT, LARGE, SMALL, TINY, number, text_width, wrapped

# Lengths are in inches.
COLUMN, PAGE = 3.25, 5.5  # a column of a two-column paper, and the text of a one-column paper
EDGE, RIGHT = 0.04, 0.12  # blank around a figure, and right of its panels
LINE, LABEL = 0.135, 0.16  # the height of a line of small text, and of an axis's label
X_NUMBERS, Y_NUMBERS = 0.18, 0.34  # the room of an axis's numbers
COLOUR_BAR = 0.42
HANDLE, HANDLE_GAP, LEGEND_GAP = 0.3, 0.05, 0.12  # in a legend: a line's sample, and the space after it and a column
LEGEND_LINE = 0.144  # the height of a line in a legend
NAME_LINE = 0.105  # the room of a name along an axis
MAX_NAME = 18  # characters of a class's or a domain's name on an axis
MAX_COUNTING_NAMES = 5
DPI = 240

Legend = Sequence[tuple[str, Pen]]


@dataclass
class Picture:
    name: str
    title: str
    caption: str
    files: dict[str, bytes]  # by extension
    wide: bool = False  # whether it is drawn for a page's width, and not for a column's


def shortened(name: str) -> str:
    """On one line, with both its ends: names often share their start."""
    name, half = " ".join(name.split()), MAX_NAME // 2
    return name if len(name) <= MAX_NAME else f"{name[:half]}…{name[1 - half :]}"


def tick_names(names: Sequence[str]) -> list[str]:
    """Many names that only count, as "permutation 1" and "permutation 2" do, give way to their numbers."""
    stems = {name.removesuffix(f" {place}") for place, name in enumerate(names, 1)}
    if len(stems) == 1 and len(names) > MAX_COUNTING_NAMES:
        return []
    return [shortened(name) for name in names]


def room_for(names: Sequence[str], least: float) -> float:
    return max([least, *(text_width(name, TINY) + 0.1 for name in names)])


def number_ticks(axis: Axis, inches: float, *, whole: bool) -> None:
    count = 5 if inches < 1.8 else 7
    axis.set_major_locator(MaxNLocator(count, integer=whole, min_n_ticks=1 if whole else 2, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(number)


def name_ticks(axis: Axis, names: Sequence[str], inches: float, *, outer: bool, rotation: int) -> None:
    """As many of the names as fit."""
    stride = math.ceil(len(names) * NAME_LINE / inches)
    labels = names[::stride] if outer else [""] * len(names[::stride])
    axis.set_ticks(range(1, len(names) + 1, stride), labels, fontsize=TINY, rotation=rotation)


def text_height(text: str) -> float:
    return LINE * len(text.splitlines())


def legend_columns(names: Sequence[str], inches: float) -> list[Sequence[str]]:
    """The names in as few rows as fit."""
    for rows in range(1, len(names) + 1):
        count = math.ceil(len(names) / rows)
        short, longer = divmod(len(names), count)  # as Matplotlib fills them: the first columns take the rest
        starts = [place * short + min(place, longer) for place in range(count + 1)]
        columns = [names[starts[place] : starts[place + 1]] for place in range(count)]
        widths = [HANDLE + HANDLE_GAP + max(map(text_width, column)) for column in columns]
        if sum(widths) + LEGEND_GAP * (count - 1) <= inches:
            return columns
    return [names]


class Canvas:
    """One plot, or a grid of titled panels, with a legend and a note below."""

    def __init__(
        self,
        x: str | Sequence[str],
        y: str,
        *,
        legend: Legend = (),
        note: str = "",
        panels: Sequence[str] = ("",),
        columns: int | None = None,
        wide: bool = False,
        square: bool = False,
        colours: ScalarMappable | None = None,
        x_names: Sequence[str] | None = None,
        y_names: Sequence[str] | None = None,
    ) -> None:
        """`x` is the label of all panels, or of each. `colours` gets a bar at the right.

        Names stand at the places 1, 2, ... of an axis, in place of numbers, beside the outer panels only.
        """
        columns = columns or (2 if len(panels) == 4 else min(len(panels), 3))
        rows = math.ceil(len(panels) / columns)
        self.wide = wide or columns > 1
        self.width = PAGE if self.wide else COLUMN
        x_names, y_names = tick_names(x_names or ()), tick_names(y_names or ())

        left = EDGE + LABEL * bool(y) + room_for(y_names, Y_NUMBERS)
        right = self.width - RIGHT - COLOUR_BAR * bool(colours)
        gap = 0.26 if square else Y_NUMBERS + 0.06
        width = (right - left - gap * (columns - 1)) / columns
        height = min(width, 2.2) if square else {1: 1.9, 2: 1.4}.get(columns, 1.1)
        titles = [wrapped(title, width + RIGHT) for title in panels]
        own_labels = [] if isinstance(x, str) else [wrapped(label, width + RIGHT) for label in x]
        above = 0.07 + max(map(text_height, titles))
        below = X_NUMBERS + max(map(text_height, own_labels), default=0)
        level = all(text_width(name, TINY) + 0.04 <= width / len(x_names) for name in x_names)

        self.figure = Figure(figsize=(self.width, 1))
        foot = self.add_legend(legend, self.add_note(note, EDGE))
        if isinstance(x, str):
            self.write((left + right) / 2, foot, x, ha="center", va="bottom")
            foot += LABEL
        low = foot + (below if level else room_for(x_names, below))
        high = low + rows * height + (rows - 1) * (above + below)
        self.height = high + above
        self.figure.set_figheight(self.height)
        middle = min((low + high) / 2, self.height - EDGE - text_width(y, LARGE) / 2)
        self.write(EDGE, middle, y, va="center", rotation=90)

        self.panels: list[Axes] = []
        for index, title in enumerate(titles):
            row, column = divmod(index, columns)
            start, bottom = left + column * (width + gap), high - height - row * (height + above + below)
            axes = self.add_axes(start, bottom, width, height)
            axes.set_title(title)
            if own_labels:
                self.write(start + width / 2, bottom - X_NUMBERS, own_labels[index], SMALL, ha="center", va="top")
            number_ticks(axes.xaxis, width, whole=True)  # tasks, steps and trials
            number_ticks(axes.yaxis, height, whole=square)
            if x_names:
                outer = index + columns >= len(titles)
                name_ticks(axes.xaxis, x_names, width, outer=outer, rotation=0 if level else 90)
            if y_names:
                name_ticks(axes.yaxis, y_names, height, outer=column == 0, rotation=0)
            self.panels.append(axes)
        self.axes = self.panels[0]
        if colours:
            bar = self.add_axes(right + 0.12, high - height, 0.08, height)
            self.figure.colorbar(colours, bar, format="{x:g}%", ticks=[0, 25, 50, 75, 100])
            bar.set_ylim(0, 100)

    def add_axes(self, left: float, bottom: float, width: float, height: float) -> Axes:
        axes = self.figure.add_axes((left / self.width, bottom / self.height, width / self.width, height / self.height))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_label_coords(0, 0)  # spares a search for the place of a label that it does not have
        return axes

    def write(self, x: float, y: float, text: str, size: float = LARGE, **style: str | int) -> None:
        self.figure.text(x, y, text, None, size=size, transform=self.figure.dpi_scale_trans, **style)

    def add_note(self, note: str, bottom: float) -> float:
        """Return the height at which it ends."""
        if not note:
            return bottom
        note = wrapped(note, self.width - 2 * EDGE)
        self.write(self.width / 2, bottom, note, SMALL, ha="center", va="bottom", color=FAINT)
        return bottom + text_height(note) + 0.02

    def add_legend(self, legend: Legend, bottom: float) -> float:
        """Return the height at which it ends."""
        if not legend:
            return bottom
        room = self.width - 2 * EDGE
        names = [wrapped(name, room - HANDLE - HANDLE_GAP) for name, _ in legend]
        columns = legend_columns(names, room)
        em = SMALL / 72
        self.figure.legend(
            [Line2D([], [], **pen.style) for _, pen in legend],
            names,
            loc="lower center",
            bbox_to_anchor=(self.width / 2, bottom),
            bbox_transform=self.figure.dpi_scale_trans,
            ncols=len(columns),
            handlelength=HANDLE / em,
            handletextpad=HANDLE_GAP / em,
            columnspacing=LEGEND_GAP / em,
        )
        heights = [[LEGEND_LINE * len(name.splitlines()) for name in column] for column in columns]
        return bottom + max(map(sum, heights)) + 0.04

    def picture(self, name: str, title: str, caption: str) -> Picture:
        png, pdf = io.BytesIO(), io.BytesIO()
        self.figure.savefig(png, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
        self.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Title": title})
        return Picture(name, title, caption, {"png": png.getvalue(), "pdf": pdf.getvalue()}, self.wide)
