"""Each method's colour and marker, which are the same in every report, and the shades of its conditions."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from cl_sweeps.report.conditions import Condition, group_by, level_order

# The first six are Okabe and Ito's. The others were added to lie far from those, to colour-blind readers too.
BLUE, RED, GREEN, PINK, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
BLACK, GREY, BROWN, INDIGO, SAND, FOREST = "#222222", "#b0b0b0", "#663300", "#332299", "#ccbb77", "#446633"
OWN_COLOURS = ("#dd0044", "#880066", "#8877ff", "#88aa44")  # no shipped method has these
DASHES = ((0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (2, 2)), (0, (5, 1, 1, 1, 1, 1)))
GREY_WEIGHTS = (0.299, 0.587, 0.114)  # of red, green and blue in a greyscale print
DARKEST, LIGHTEST, SHADE_STEP = 0.2, 0.76, 0.2  # greys, from 0 for black to 1 for white

Marker = tuple[Any, str]  # a shape, and its fill: full, white, none, or one half, such as left


@dataclass(frozen=True)
class Pen:
    colour: str
    marker: Marker = ("", "full")
    dash: Any = "-"
    size: float = 4.0  # of the marker, in points

    @property
    def style(self) -> dict[str, Any]:
        """The keywords of a Matplotlib line."""
        shape, fill = self.marker
        return {
            "color": self.colour,
            "linestyle": self.dash,
            "marker": shape,
            "markersize": self.size * {"*": 1.5, "D": 0.85, "s": 0.9, (4, 1): 1.5}.get(shape, 1),  # to look alike
            "fillstyle": "full" if fill == "white" else fill,
            "markerfacecolor": {"white": "white", "none": "none"}.get(fill, self.colour),
            "markerfacecoloralt": "white",
        }

    def without_line(self) -> "Pen":
        return replace(self, dash="")


# No two have the same marker, which tells them apart in greyscale. Those that are often compared differ in colour too.
SHIPPED = {
    "finetune": Pen(GREY, ("v", "white")),
    "joint": Pen(BLACK, ("^", "white")),
    "replay": Pen(SKY, ("o", "white")),
    "er": Pen(BLUE, ("o", "full")),
    "er_ace": Pen(SKY, ("o", "left")),
    "der": Pen(FOREST, ("s", "white")),
    "derpp": Pen(GREEN, ("s", "full")),
    "xder": Pen(SAND, ("X", "full")),
    "ider": Pen(RED, ("D", "full")),
    "best": Pen(INDIGO, ("P", "full")),
    "icf": Pen(ORANGE, ("^", "full")),
    "icf_only": Pen(PINK, ("^", "left")),
    "bfp": Pen(PINK, ("v", "full")),
    "bfp_id": Pen(BROWN, ("D", "white")),
    "clser": Pen(ORANGE, ("<", "full")),
    "clser_id": Pen(FOREST, ("D", "left")),
    "cdd": Pen(FOREST, ("d", "full")),
    "npcl": Pen(INDIGO, ("p", "white")),
    "scr": Pen(PINK, ("p", "left")),
    "icarl": Pen(ORANGE, ("p", "full")),
    "gdumb": Pen(SAND, ("s", "left")),
    "gem": Pen(BROWN, (">", "full")),
    "agem": Pen(SAND, (">", "white")),
    "ewc": Pen(PINK, ("<", "white")),
    "si": Pen(SKY, ("d", "white")),
    "lwf": Pen(INDIGO, ("v", "left")),
    "ncm": Pen(SKY, ("X", "white")),
    "slda": Pen(FOREST, ("<", "left")),
    "fecam": Pen(PINK, (">", "left")),
    "ridge": Pen(ORANGE, ("P", "white")),
    "ranpac": Pen(BROWN, ("d", "left")),
}
ADDON_FILLS = {"icf": "top", "ider": "bottom"}  # any other fills the right half
OWN_MARKERS = [
    (shape, fill) for fill, shape in product(("full", "white", "left", "right", "top", "bottom"), ("*", (4, 1), "h"))
]


def drawn_by(name: str, count: int) -> int:
    """A number below `count` that depends on the name alone."""
    return zlib.crc32(name.encode(errors="replace")) % count


def colour_of(method: str, chosen: Mapping[str, str]) -> str:
    """The colours that the user has `chosen` come first. A method with an add-on, as "er+icf", has the add-on's."""
    name = method.rpartition("+")[2]
    if colour := chosen.get(method) or chosen.get(name):
        return colour
    return SHIPPED[name].colour if name in SHIPPED else OWN_COLOURS[drawn_by(name, len(OWN_COLOURS))]


def markers_for(method: str) -> Iterator[Marker]:
    """In the order of preference. A method with an add-on keeps its shape."""
    base, _, addon = method.partition("+")
    if base in SHIPPED:
        shape, fill = SHIPPED[base].marker
        yield shape, ADDON_FILLS.get(addon, "right") if addon else fill
    yield OWN_MARKERS[drawn_by(method[::-1], 3)]
    yield from OWN_MARKERS


def method_pens(methods: Iterable[str], colours: Mapping[str, str]) -> dict[str, Pen]:
    """A colour follows from the name alone. So does a marker, unless another of these methods has taken it."""
    markers: dict[str, Marker] = {}
    for method in sorted(set(methods)):
        choices = list(markers_for(method))
        markers[method] = next((marker for marker in choices if marker not in markers.values()), choices[0])
    return {method: Pen(colour_of(method, colours), marker) for method, marker in markers.items()}


def shades(colour: str, count: int) -> list[str]:
    """The colour mixed with white or black, in even steps of grey from light to dark."""
    if count == 1:
        return [colour]
    rgb = np.array(to_rgb(colour))
    grey = float(rgb @ GREY_WEIGHTS)
    span = min(SHADE_STEP * (count - 1), LIGHTEST - DARKEST)
    darkest = np.clip(grey - (span - SHADE_STEP) / 2, DARKEST, LIGHTEST - span)
    return [
        to_hex(tuple(rgb * level / grey if level < grey else 1 - (1 - rgb) * (1 - level) / (1 - grey)))
        for level in np.linspace(darkest + span, darkest, count)
    ]


def variant_order(condition: Condition) -> Any:
    """By buffer first, since a preset's lambda may follow the buffer."""
    levels = [level_order(condition.shown.get(key, "absent")) for key in condition.keys]
    return condition.tuning, level_order(condition.shown["buffer"]), levels


def pens(conditions: Sequence[Condition], by_method: dict[str, Pen]) -> dict[Condition, Pen]:
    """A method's conditions go from light, small and dashed to dark, large and solid, as their values grow."""
    found = {}
    for method, variants in group_by(conditions, lambda condition: condition.method).items():
        pen, count = by_method[method], len(variants)
        sizes = pen.size + np.linspace(-1, 1, count) * min(0.3 * (count - 1), 1)
        for place, (condition, shade) in enumerate(
            zip(sorted(variants, key=variant_order), shades(pen.colour, count), strict=True)
        ):
            dash = "-" if place == count - 1 else DASHES[(count - 2 - place) % len(DASHES)]
            found[condition] = Pen(shade, pen.marker, dash, float(sizes[place]))
    return found


def series_pen(index: int) -> Pen:
    """For lines that are not methods, such as the terms of a loss."""
    colours = (BLUE, RED, GREEN, PINK, ORANGE, SKY, BROWN)
    return Pen(colours[index % len(colours)], dash=DASHES[index % len(DASHES)])
