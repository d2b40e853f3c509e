"""The figures of training itself: its time, its losses, and what was measured along the way."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.ticker import MaxNLocator

from cl_sweeps.report.figures.axes import first_task
from cl_sweeps.report.figures.canvas import Canvas, Picture
from cl_sweeps.report.figures.lines import REFERENCE, draw_means
from cl_sweeps.report.figures.pens import BLACK, Pen, series_pen
from cl_sweeps.report.figures.selection import MAX_PANELS
from cl_sweeps.report.figures.subject import Subject
from cl_sweeps.report.figures.tasks import over_seeds
from cl_sweeps.report.records import Reader, Record

MAX_TRACE_POINTS = 400
TOTAL = "loss/total"
PROBE_WORDS = {"grad_norm": "norm of ", "grad_cosine": "cosine of ce and ", "diagnostic": ""}


def training_time(subject: Subject) -> Picture:
    shown = subject.lines()
    legend = [(title, pen.without_line()) for title, pen in shown.legend]
    canvas = Canvas("training time (seconds)", "final accuracy (%)", legend=legend, note=shown.note)
    for condition, (_, pen) in zip(shown.conditions, legend, strict=True):
        seconds, scores = condition.values("times", "train"), condition.values("final_accuracy")
        canvas.axes.plot(list(seconds.values()), list(scores.values()), **pen.style)
    canvas.axes.set_xlim(0, 1.05 * canvas.axes.get_xlim()[1])
    canvas.axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    machines = {str(found) for condition in shown.conditions for found in condition.values("hardware").values()}
    caption = "One point for each run. Times are wall-clock, and include any wait for a busy machine."
    if len(machines) > 1:
        caption += " These runs differ in hardware or threads, so their times are not comparable."
    caption += subject.on_test + shown.sentences
    return canvas.picture("accuracy_against_time", "Accuracy against training time", caption)


def objective(subject: Subject, reader: Reader) -> Picture | None:
    trained = [one for one in subject.section.finished if one.results[0]["steps"] and one.done[0].run.has("history")]
    shown = subject.panels(trained)
    traces = {}
    for condition in shown.conditions:
        first = condition.done[0]
        if rows := [row for row in reader.history(first.run) if TOTAL in row]:
            traces[f"{condition.title}, seed {first.seed}"] = rows
    if not traces:
        return None
    terms = dict.fromkeys(name for rows in traces.values() for row in rows for name in row if name.startswith("loss/"))
    del terms[TOTAL]
    pens = {TOTAL: Pen(BLACK)} | {name: series_pen(index) for index, name in enumerate(terms)}
    legend = [(name.removeprefix("loss/"), pen) for name, pen in pens.items()]
    canvas = Canvas("step", "weighted loss", legend=legend, note=shown.note, panels=list(traces))
    for axes, rows in zip(canvas.panels, traces.values(), strict=True):
        width = 1 + len(rows) // MAX_TRACE_POINTS
        for name, pen in pens.items():
            if points := [(row["step"], row[name]) for row in rows if name in row]:
                means = [np.mean(points[i : i + width], axis=0) for i in range(0, len(points), width)]
                visible = replace(pen, marker=(".", "full")) if len(means) == 1 else pen
                axes.plot(*np.transpose(means), linewidth=0.8, **visible.style)
    caption = f"Each weighted term of the loss and their total, for one seed.{shown.sentences}"
    return canvas.picture("objective", "Objective", caption)


def probed(record: Record, name: str) -> dict[int, float]:
    return {task: means[name] for task, means in enumerate(record.probes, first_task(record.content)) if name in means}


def probes(subject: Subject, prefixes: tuple[str, ...], name: str, title: str) -> Picture | None:
    found = {
        condition: {key for task in condition.done[0].probes for key in task if key.startswith(prefixes)}
        for condition in subject.section.finished
    }
    shown = subject.lines([condition for condition, keys in found.items() if keys])
    if not shown.conditions:
        return None
    keys = sorted({key for one in shown.conditions for key in found[one]}, key=lambda key: key.split("/")[::-1])
    titles = [PROBE_WORDS[kind] + term for kind, _, term in (key.partition("/") for key in keys[:MAX_PANELS])]
    note = f"{shown.note} {subject.selection.note(len(titles), len(keys), 'measures')}".strip()
    canvas = Canvas("task", "", legend=shown.legend, note=note, panels=titles)
    for axes, key in zip(canvas.panels, keys, strict=False):
        lines = [(over_seeds(one, partial(probed, name=key)), shown.pens[one]) for one in shown.conditions]
        draw_means(axes, [(points, pen) for points, pen in lines if points], sample=subject.options.sample)
        if key.startswith("grad_cosine/"):
            axes.axhline(0, linewidth=0.6, **REFERENCE.style)
    more = " The table has the other measures." if len(keys) > MAX_PANELS else ""
    return canvas.picture(name, title, f"The mean within each task.{subject.bars}{shown.sentences}{more}")
