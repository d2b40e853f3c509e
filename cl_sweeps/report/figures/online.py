"""The figures of the evaluations during training."""

from collections.abc import Iterator
from itertools import combinations

from cl_sweeps.report.comparable import obstacle
from cl_sweeps.report.figures.canvas import Canvas, Picture
from cl_sweeps.report.figures.style import FAINT
from cl_sweeps.report.figures.subject import Subject
from cl_sweeps.report.figures.traces import mean_line, seeds_share_steps, task_changes
from cl_sweeps.store.result import ANYTIME

MAX_BOUNDARIES = 50
MARKERS = 6  # on a line


def during_training(subject: Subject, key: str, words: tuple[str, str, str], y: str) -> Picture | None:
    shown = subject.lines([one for one in subject.section.finished if one.values("curve", key)])
    if not (drawn := shown.conditions):
        return None
    by_task = not all(map(seeds_share_steps, drawn))
    canvas = Canvas("tasks learned" if by_task else "step", y, legend=shown.legend, note=shown.note, wide=True)
    for index, condition in enumerate(drawn):
        line = mean_line(condition, key, by_task=by_task)
        stride = 1 + len(line.x) // MARKERS
        first = (2 * index + 1) * stride // (2 * len(drawn))  # the lines take turns
        canvas.axes.plot(*line, linewidth=0.8, markevery=(first, stride), **shown.pens[condition].style)
    changes = {places: shown.pens[one].colour for one in drawn if (places := task_changes(one, by_task=by_task))}
    for places, colour in changes.items():  # in a line's own colour, where the lines' tasks end elsewhere
        for place in places if len(places) <= MAX_BOUNDARIES else ():
            canvas.axes.axvline(place, color=colour if len(changes) > 1 else FAINT, linestyle=":", linewidth=0.6)

    name, title, caption = words
    caption += " The mean over seeds."
    if any(len(places) <= MAX_BOUNDARIES for places in changes):
        caption += " Upright dotted lines mark the changes of task."
    if by_task:
        caption += (
            " The seeds' tasks end at different steps, so each task is drawn one unit wide, "
            "and each seed is interpolated between its evaluations."
        )
    if found := {obstacle(*pair, ANYTIME, subject.section.split) for pair in combinations(drawn, 2)} - {""}:
        caption += f" Lines that differ in these are not comparable: {', '.join(sorted(found))}."
    return canvas.picture(name, title, caption + subject.on_test + shown.sentences)


def online_figures(subject: Subject) -> Iterator[Picture | None]:
    caption = (
        "Accuracy on the tasks before the one being learned. The gap is the dip after a change of task, "
        "where each line starts again, since one more task counts. "
        "Where a point stands for several evaluations, it is their lowest."
    )
    words = "stability_gap", "Stability gap", caption
    yield during_training(subject, "earlier_accuracy", words, "accuracy on earlier tasks (%)")

    caption = "The mean over the held-out sets that are scored so far, during training."
    words = "anytime_accuracy", "Accuracy during training", caption
    yield during_training(subject, "accuracy", words, "average accuracy (%)")
