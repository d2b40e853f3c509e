"""Lines with error bars that do not hide each other, and the axes that they are drawn against."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
from matplotlib.transforms import ScaledTranslation

from cl_sweeps.report.figures.pens import Pen
from cl_sweeps.report.figures.style import FAINT, number, text_width

LEAST_SHIFT, MOST_SHIFT = 1.3, 2.6  # points between neighbouring error bars
MOST_SPREAD = 13  # points that the bars of one place take together
GROUP_SHARE = 0.65  # of the distance between two places, that the bars of one place may take
MARKER_ROOM = 12  # points along a line for each of its markers
REFERENCE = Pen(FAINT, dash=(0, (4, 2)))

Points = Mapping[float, Sequence[float]]  # at each place on the x axis, a value for each seed


def inches_across(axes: Axes) -> float:
    return axes.bbox.width / axes.figure.dpi


def shift(axes: Axes, points: float) -> ScaledTranslation:
    return ScaledTranslation(points / 72, 0, axes.figure.dpi_scale_trans)


def draw_means(axes: Axes, lines: Sequence[tuple[Points, Pen]], *, sample: bool) -> None:
    """Each line's means, with a bar of one deviation each way.

    Lines with bars are moved sideways by a point or two each. If that leaves too little room, they take turns: each
    has its bars and markers only at every second or third place, or further apart.
    """
    places = sorted({place for points, _ in lines for place in points})
    width = 72 * inches_across(axes)  # in points, as are the lengths below
    spacing = width / len(places)
    barred = any(max(values) > min(values) for points, _ in lines for values in points.values())
    crowd = len(lines) * LEAST_SHIFT / GROUP_SHARE if barred else 0
    stride = math.ceil(max(crowd, MARKER_ROOM) / spacing)
    turns = [index * stride // len(lines) for index in range(len(lines))]
    step = min(MOST_SHIFT, min(MOST_SPREAD, GROUP_SHARE * spacing) / turns.count(0)) if barred else 0
    axes.set_xmargin(0.02 + (step * turns.count(0) / 2 + 2) / width)
    ranks = {place: rank for rank, place in enumerate(places)}
    for index, (points, pen) in enumerate(lines):
        x, turn = np.array(sorted(points)), turns[index]
        mean = np.array([fmean(points[at]) for at in x])
        spread = np.array([np.std(points[at], ddof=int(sample)) if len(points[at]) > 1 else 0 for at in x])
        marked = [place for place, at in enumerate(x) if ranks[at] % stride == turn] or [0]
        moved = axes.transData + shift(axes, step * (index - turns.index(turn) - (turns.count(turn) - 1) / 2))
        # They are moved only once drawn, since the axes takes its limits only from what is drawn in its own units.
        axes.plot(x, mean, markevery=marked, **pen.style)[0].set_transform(moved)
        if spread.any():
            low, high = (mean - spread)[marked], (mean + spread)[marked]
            axes.vlines(x[marked], low, high, color=pen.colour, linewidth=0.7, zorder=1.9).set_transform(moved)


def draw_side_by_side(axes: Axes, rows: Sequence[tuple[Mapping[int, float], Pen]]) -> None:
    """Markers at the places 1, 2, ..., each row's a little further right."""
    step = GROUP_SHARE / max(len(rows), 3)
    for index, (values, pen) in enumerate(rows):
        offset = step * (index - (len(rows) - 1) / 2)
        axes.plot([place + offset for place in values], list(values.values()), **pen.style)


def log_axis(axes: Axes, low: float, high: float, ticks: Sequence[float]) -> None:
    """A logarithmic x axis with those of the ticks whose labels fit. If it reaches 0, it is linear around that."""
    if low > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=min(abs(tick) for tick in ticks if tick), linscale=0.5)
    places = axes.xaxis.get_transform().transform(np.array([low, high, *ticks], dtype=float))
    inches = 0.86 * inches_across(axes) * places[2:] / np.ptp(places)
    kept, end = [], -math.inf
    for tick, middle in zip(ticks, inches, strict=True):
        half = text_width(number(tick)) / 2 + 0.025
        if middle - half >= end:
            kept.append(tick)
            end = middle + half
    axes.set_xticks(kept, [number(tick) for tick in kept])
    axes.xaxis.set_minor_locator(NullLocator())
