"""The figures of searches: validation accuracy against each setting, and over the trials.

A panel holds only accuracies after one task, since those after different tasks cannot be compared.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cl_sweeps.report.budgets import WHO_WENT_ON, stopped_a_trial
from cl_sweeps.report.conditions import Condition, level_order, titles
from cl_sweeps.report.figures.canvas import NAME_LINE, Canvas, Picture, shortened
from cl_sweeps.report.figures.lines import REFERENCE, inches_across, log_axis
from cl_sweeps.report.figures.pens import BLACK, Pen
from cl_sweeps.report.figures.sensitivity import AXES
from cl_sweeps.report.figures.style import FAINT, TINY, text_width
from cl_sweeps.report.figures.subject import Subject
from cl_sweeps.store.labels import show
from cl_sweeps.store.searches import Dimension, SearchRecord, TrialRecord

MAX_SEARCHES = 12
MAX_COLUMNS = 4
FOOT = 0.045  # the height in a panel, from 0 to 1, of the trials that have no score in it
FINISHED, STOPPED, DIVERGED, PRESET, WINNER = "trained to the end", "stopped early", "diverged", "preset", "winner"
PRESET_LINE = " The dashed line is the preset's score."


def trial_pens(colour: str) -> dict[str, Pen]:
    """In the order of drawing. The last two are drawn over a trial's own marker."""
    return {
        STOPPED: Pen(FAINT, ("o", "white"), "", 3),
        FINISHED: Pen(colour, ("o", "full"), "", 3.5),
        DIVERGED: Pen(BLACK, ("x", "full"), "", 3.5),
        PRESET: Pen(BLACK, ("s", "none"), "", 7.5),
        WINNER: Pen(BLACK, ("*", "none"), "", 7),
    }


def fate(search: SearchRecord, trial: TrialRecord) -> str:
    if trial.diverged:
        return DIVERGED
    return FINISHED if len(trial.accuracies) >= search.tasks else STOPPED


def kinds_of(search: SearchRecord, index: int) -> list[str]:
    marks = {PRESET: 0, WINNER: search.winner}
    return [fate(search, search.trials[index]), *(kind for kind, marked in marks.items() if marked == index)]


def legend_of(searches: Sequence[SearchRecord], colour: str) -> list[tuple[str, Pen]]:
    found = {kind for search in searches for index in range(len(search.trials)) for kind in kinds_of(search, index)}
    pens = trial_pens(colour)
    return [(kind, pens[kind]) for kind in (FINISHED, STOPPED, DIVERGED, PRESET, WINNER) if kind in found]


def draw_trials(axes: Axes, search: SearchRecord, places: dict[int, float], task: int, colour: str) -> None:
    """`places` has the x of the trials to draw, by their index. Those with no score after `task` stand at the foot."""
    scores = {index: search.trials[index].accuracy_after(task) for index in places}
    for kind, pen in trial_pens(colour).items():
        own = [index for index in places if kind in kinds_of(search, index)]
        if scored := [(places[index], score) for index in own if (score := scores[index]) is not None]:
            axes.plot(*zip(*scored, strict=True), label=kind, **pen.style)
        if unscored := [places[index] for index in own if scores[index] is None]:
            axes.plot(unscored, [FOOT] * len(unscored), label=kind, transform=axes.get_xaxis_transform(), **pen.style)
    if (level := search.trials[0].accuracy_after(task)) is not None:
        axes.axhline(level, linewidth=0.6, zorder=1, **REFERENCE.style)

    # All the trials set the limits, so that the panels of one task agree. The foot lies below a rule.
    every = [score for trial in search.trials if (score := trial.accuracy_after(task)) is not None] or [0, 100]
    low, high = min(every), max(every)
    span = max(high - low, 1)
    has_foot = any(score is None for score in scores.values())
    axes.set_ylim(low - 0.24 * span, high + 0.12 * span)
    ticks = axes.yaxis.get_major_locator().tick_values(low - 0.1 * span, high + 0.12 * span)
    axes.set_yticks([tick for tick in ticks if max(low - 0.1 * span, 0) <= tick <= min(high + 0.12 * span, 100)])
    if has_foot:
        axes.axhspan(low - 0.24 * span, low - 0.11 * span, color="#eeeeee", linewidth=0, zorder=0)


def round_ticks(low: float, high: float) -> list[float]:
    """For a log axis: the roundest numbers of which there are at least three between these two."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for digits in ((1,), (1, 3), (1, 2, 5), range(1, 10)):
        ticks = [float(f"{digit}e{power}") for power, digit in product(powers, digits)]
        if len(inside := [tick for tick in ticks if low <= tick <= high]) >= 3:
            return inside
    return [low, high]


def choice_axis(axes: Axes, choices: list[Any], values: dict[int, Any]) -> dict[int, float]:
    """Lay out the x axis, and return each trial's place on it. Names too long to stand below it stand upright on it."""
    names = sorted({show(value) for value in (*choices, *values.values())}, key=level_order)
    labels = [shortened(name) for name in names]
    room = inches_across(axes) / len(names)
    if max(text_width(label, TINY) for label in labels) + 0.03 <= room:
        axes.set_xticks(range(len(names)), labels, size=TINY)
    else:
        axes.set_xticks(range(len(names)), [""] * len(names))
        style: dict[str, Any] = {"size": TINY, "color": FAINT, "rotation": 90, "ha": "right", "va": "bottom"}
        for place in range(0, len(names), math.ceil(NAME_LINE / room)):
            axes.annotate(labels[place], (place, 0), (-2, 2), ("data", "axes fraction"), "offset points", **style)
    axes.set_xlim(-0.7, len(names) - 0.3)
    return {index: names.index(show(value)) for index, value in values.items()}


def interval_axis(axes: Axes, dimension: Dimension, values: dict[int, Any]) -> dict[int, float]:
    """Lay out the x axis, and return each trial's place on it. The preset's value may have none, as 0 on a log axis."""
    numbers = {index: float(value) for index, value in values.items() if isinstance(value, int | float)}
    places = {index: value for index, value in numbers.items() if value > 0 or not dimension.log}
    reach = [*places.values(), *(end for end in (dimension.low, dimension.high) if end is not None)]
    low, high = min(reach), max(reach)
    if dimension.log and low < high:
        log_axis(axes, low, high, round_ticks(low, high))
        margin = (high / low) ** 0.08
        axes.set_xlim(low / margin, high * margin)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=dimension.whole, steps=[1, 2, 5, 10]))
        margin = 0.08 * (high - low) or 1
        axes.set_xlim(low - margin, high + margin)
    return places


def reached(search: SearchRecord, trial: TrialRecord, task: int) -> bool:
    """Whether it belongs in this task's panels. One that diverged stands in the first where it has no score."""
    first = min(search.stops, default=search.tasks)
    diverged_here = trial.diverged and (task == first) == (len(trial.accuracies) < first)
    return len(trial.accuracies) >= task or diverged_here


def against_settings(subject: Subject, winner: Condition, search: SearchRecord, title: str) -> Picture:
    """After the first stop, which all trials are trained to, and after the last task."""
    tasks, names = sorted({min(search.stops, default=search.tasks), search.tasks}), list(search.space)
    if 1 < len(names) <= MAX_COLUMNS:
        cells, columns = [(task, name) for task in tasks for name in names], len(names)
    else:
        cells = [(task, name) for name in names for task in tasks]
        columns = min(len(cells), MAX_COLUMNS)
    colour = subject.method_pens[winner.method].colour
    canvas = Canvas(
        [AXES.get(name, name.removeprefix("strategies.")) for _, name in cells],
        "validation accuracy (%)",
        legend=legend_of([search], colour),
        note=title,
        panels=[f"after task {task} of {search.tasks}" for task, _ in cells],
        columns=columns,
    )
    for axes, (task, name) in zip(canvas.panels, cells, strict=True):
        values = {index: trial.values[name] for index, trial in enumerate(search.trials) if name in trial.values}
        dimension = search.space[name]
        if dimension.choices is None:
            places = interval_axis(axes, dimension, values)
        else:
            places = choice_axis(axes, dimension.choices, values)
        places = {index: place for index, place in places.items() if reached(search, search.trials[index], task)}
        draw_trials(axes, search, places, task, colour)

    caption = f"Each of the {len(search.trials)} trials against each setting."
    if len(names) > 1:
        caption += " The other settings vary too."
    if len(tasks) > 1:
        caption += " Accuracies after different tasks cannot be compared, so each task has its own panels."
    if stopped_a_trial(search):
        caption += f" {WHO_WENT_ON}"
    caption += PRESET_LINE
    if any(trial.diverged for trial in search.trials):
        caption += " A trial that diverged has no score, and stands in the grey strip."
    return canvas.picture("search_" + re.sub(r"[^\w-]", "_", search.name, flags=re.ASCII), f"Search: {title}", caption)


def progress(subject: Subject, searches: dict[Condition, SearchRecord], names: list[str], total: int) -> Picture:
    legend = [*legend_of(list(searches.values()), BLACK), ("best so far", Pen(BLACK))]
    note = subject.selection.note(len(searches), total, "searches")
    canvas = Canvas("trial", "final validation accuracy (%)", legend=legend, note=note, panels=names)
    for axes, (winner, search) in zip(canvas.panels, searches.items(), strict=True):
        colour = subject.method_pens[winner.method].colour
        numbers = range(len(search.trials))
        finals = [trial.accuracy_after(search.tasks) for trial in search.trials]
        best = np.fmax.accumulate(np.array(finals, dtype=float))
        axes.plot(numbers, best, color=colour, drawstyle="steps-post", label="best so far")
        draw_trials(axes, search, {index: index for index in numbers}, search.tasks, colour)
        axes.margins(x=0.07)
    caption = (
        "The trials in the order in which they were proposed, from the preset at 0. Those that were stopped or "
        f"diverged have no final score, and stand in the grey strip.{PRESET_LINE} The best of many scores flatters "
        "its trial: the tables give the winner's accuracy on fresh seeds."
    )
    if note:
        caption += f" Showing the newest {len(searches)} of {total} searches; choose others with --only."
    return canvas.picture("search_progress", "Progress of the searches", caption)


def search_figures(subject: Subject) -> Iterator[Picture]:
    every = {one: one.search for one in subject.section.conditions if one.search and one.search.space}
    newest = sorted(every, key=lambda one: str(every[one].chosen_at))[-MAX_SEARCHES:]
    searches = {one: search for one, search in every.items() if one in newest}
    if searches:
        names = titles(list(every))
        yield progress(subject, searches, [names[one] for one in searches], len(every))
        for winner, search in searches.items():
            yield against_settings(subject, winner, search, names[winner])
