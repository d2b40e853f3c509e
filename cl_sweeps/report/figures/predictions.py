"""The figures of the final predictions: their accuracy by class, and by confidence."""

import numpy as np

from cl_sweeps.report.figures.canvas import Canvas, Picture
from cl_sweeps.report.figures.lines import REFERENCE, draw_means, draw_side_by_side
from cl_sweeps.report.figures.subject import Subject

MAX_NAMED_CLASSES = 40  # more are sorted by their accuracy
MAX_MARKERS_IN_A_COLUMN = 60


def per_class(subject: Subject) -> Picture | None:
    shown = subject.lines([condition for condition in subject.section.finished if condition.class_means])
    if not (drawn := shown.conditions):
        return None
    names = list(dict.fromkeys(name for condition in drawn for name in condition.class_means))
    if len(names) <= MAX_NAMED_CLASSES:
        legend = [(title, pen.without_line()) for title, pen in shown.legend]
        wide = len(names) * max(len(drawn), 3) > MAX_MARKERS_IN_A_COLUMN  # a name is as wide as three
        canvas = Canvas("class", "final accuracy (%)", legend=legend, note=shown.note, x_names=names, wide=wide)
        rows = [{names.index(name) + 1: mean for name, mean in one.class_means.items()} for one in drawn]
        draw_side_by_side(canvas.axes, [(row, pen) for row, (_, pen) in zip(rows, legend, strict=True)])
        for place in range(2, len(names) + 1, 2):
            canvas.axes.axvspan(place - 0.5, place + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
        canvas.axes.set_xlim(0.5, len(names) + 0.5)
    else:
        canvas = Canvas("classes, sorted by accuracy", "final accuracy (%)", legend=shown.legend, note=shown.note)
        lines = [
            ({float(rank): [mean] for rank, mean in enumerate(sorted(one.class_means.values()), 1)}, shown.pens[one])
            for one in drawn
        ]
        draw_means(canvas.axes, lines, sample=False)
    caption = f"Each class's accuracy after the last task: the mean over seeds.{subject.on_test}{shown.sentences}"
    return canvas.picture("accuracy_per_class", "Final accuracy per class", caption)


def reliability(subject: Subject) -> Picture:
    shown = subject.lines()
    canvas = Canvas("confidence (%)", "accuracy (%)", legend=shown.legend, note=shown.note)
    canvas.axes.plot([0, 100], [0, 100], linewidth=0.6, **REFERENCE.style)
    for condition in shown.conditions:
        bins = list(condition.values("reliability").values())
        counts = np.array([found["count"] for found in bins])
        total = counts.sum(axis=0)
        kept = total >= 0.01 * total.sum()
        x, y = (
            100 * (counts * [found[name] for found in bins]).sum(axis=0)[kept] / total[kept]
            for name in ("confidence", "accuracy")
        )
        canvas.axes.plot(x, y, **shown.pens[condition].style)
    caption = (
        "The final predictions of all seeds, pooled into 15 bins; bins with under 1% of them are left out. "
        f"Below the diagonal is overconfident.{subject.on_test}{shown.sentences}"
    )
    return canvas.picture("reliability", "Reliability", caption)
