"""The figures that show a matrix for each condition."""

from itertools import accumulate

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, PowerNorm

from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.figures.axes import first_task, row_tasks, shared_names
from cl_sweeps.report.figures.canvas import Canvas, Picture
from cl_sweeps.report.figures.style import TINY
from cl_sweeps.report.figures.subject import Subject
from cl_sweeps.store.arrays import confusion

MAX_WRITTEN_TASKS = 5  # a larger accuracy matrix has colours only
MAX_NAMED_CLASSES = 12
MAX_CONFUSION_SIDE = 100  # more classes are merged with their neighbours
MAX_BOUNDARIES = 10  # more lines would hide the cells
COLOURS = "Blues"


def paint(axes: Axes, values: np.ndarray, scale: Normalize, start: int = 1, width: int = 1) -> None:
    """Rows and columns are numbered from `start`, and each cell spans `width` numbers. NaN stays white."""
    edge = start - 0.5
    bottom, right = (edge + width * side for side in values.shape)
    axes.imshow(values, COLOURS, scale, aspect="auto", interpolation="none", extent=(edge, right, bottom, edge))
    axes.grid(visible=False)


def write_values(axes: Axes, values: np.ndarray, scale: Normalize, start: int) -> None:
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            colour = "white" if scale(value) > 0.6 else "black"
            axes.text(column + start, row + start, f"{value:.0f}", ha="center", va="center", color=colour, size=TINY)


def mean_matrix(condition: Condition) -> np.ndarray:
    """With a row for each of the run's tasks, and NaN where nothing was scored."""
    example = condition.results[0]
    tasks, start = row_tasks(example), first_task(example)
    mean = np.full((tasks.stop - start, len(example["accuracy_matrix"][-1])), np.nan)
    for task, *rows in zip(tasks, *condition.values("accuracy_matrix").values(), strict=True):
        mean[task - start, : len(rows[0])] = np.mean(rows, axis=0)
    return mean


def accuracy_matrices(subject: Subject) -> Picture:
    shown = subject.panels()
    panels = {condition: mean_matrix(condition) for condition in shown.conditions}
    results = [result for condition in panels for result in condition.results]
    rows, columns = shared_names(results, "domains"), shared_names(results, "test_domains")
    unit = "domain" if results[0].get("domains") else "task"
    scale = Normalize(-10, 100)  # so that 0 is not as white as a cell with no score
    written = all(max(mean.shape) <= MAX_WRITTEN_TASKS for mean in panels.values())
    canvas = Canvas(
        f"scored on {unit}",
        f"after {unit}",
        note=shown.note,
        panels=list(shown.titles.values()),
        square=True,
        colours=None if written else ScalarMappable(scale, COLOURS),
        x_names=columns,
        y_names=rows,
    )
    for axes, (condition, mean) in zip(canvas.panels, panels.items(), strict=True):
        start = first_task(condition.results[0])
        paint(axes, mean, scale, start)
        for axis, names, count in zip((axes.yaxis, axes.xaxis), (rows, columns), mean.shape, strict=True):
            if names is None and count <= MAX_WRITTEN_TASKS:
                axis.set_ticks(range(start, start + count))
        if written:
            write_values(axes, mean, scale, start)
    caption = (
        f"Mean accuracy over seeds, in percent: darker is higher, from 0 to 100.{subject.on_test}{shown.sentences}"
    )
    return canvas.picture("accuracy_matrices", "Accuracy matrices", caption)


def confusion_matrices(subject: Subject) -> Picture | None:
    """Of one seed each, since seeds may order the classes differently, and logits are slow to read."""
    shown = subject.panels([one for one in subject.section.finished if one.done[0].run.logits.exists()])
    drawn = {
        f"{title}, seed {condition.done[0].seed}": (condition.results[0], *found)
        for condition, title in shown.titles.items()
        if (found := confusion(condition.done[0].run, subject.section.split, MAX_CONFUSION_SIDE))
    }
    if not drawn:
        return None
    names = shared_names((result for result, _, _ in drawn.values()), "classes")
    if names and len(names) > MAX_NAMED_CLASSES:
        names = None
    scale = PowerNorm(0.5, 0, 100)
    written = names and len(drawn) in (1, 2, 4)  # in three columns, the cells are too small for numbers
    canvas = Canvas(
        "predicted class",
        "true class",
        note=shown.note,
        panels=list(drawn),
        square=True,
        colours=None if written else ScalarMappable(scale, COLOURS),
        x_names=names,
        y_names=names,
    )
    for axes, (result, counts, width) in zip(canvas.panels, drawn.values(), strict=True):
        totals = counts.sum(axis=1, keepdims=True)
        shares = 100 * counts / np.where(totals, totals, np.nan)
        paint(axes, shares, scale, width=width)
        if written:
            write_values(axes, np.where(shares >= 5, shares, np.nan), scale, 1)
        starts = set(accumulate(result["task_classes"][:-1])) - {len(result["classes"])}
        for start in starts if len(starts) <= MAX_BOUNDARIES else ():
            axes.axhline(start + 0.5, color="#999999", linewidth=0.4)
            axes.axvline(start + 0.5, color="#999999", linewidth=0.4)
    caption = (
        "The percent of each class's images that get each final prediction, for one seed: darker is more, on a "
        "square-root scale. Classes are in the order of the outputs; lines separate tasks."
    )
    if (widest := max(width for _, _, width in drawn.values())) > 1:
        caption += f" Each cell merges {widest} neighbouring classes."
    if any(not counts.sum(axis=1).all() for _, counts, _ in drawn.values()):
        caption += " A white row has no held-out images."
    return canvas.picture("confusion", "Confusion", caption + subject.on_test + shown.sentences)
