"""The figures with a line for each condition over the tasks, or over the domains."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from cl_sweeps import metrics
from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.figures.axes import first_task, row_tasks, shared_names
from cl_sweeps.report.figures.canvas import Canvas, Picture
from cl_sweeps.report.figures.lines import Points, draw_means
from cl_sweeps.report.figures.subject import Shown, Subject
from cl_sweeps.report.records import Record
from cl_sweeps.store.result import has_other_test_domains, is_continued

Values = Callable[[Record], dict[int, float]]  # by task


class Words(NamedTuple):
    name: str
    title: str
    caption: str
    x: str
    y: str


def accuracy_per_task(record: Record) -> dict[int, float]:
    return dict(enumerate(record.content["accuracy_matrix"][-1], first_task(record.content)))


def forgetting_per_task(record: Record) -> dict[int, float]:
    return dict(enumerate(metrics.drops(record.content["accuracy_matrix"]), first_task(record.content)))


def over_tasks(record: Record) -> dict[int, float]:
    return dict(zip(row_tasks(record.content), map(fmean, record.content["accuracy_matrix"]), strict=True))


def task_shares(record: Record) -> dict[int, float]:
    """None for a continued run: it is tested on its new data alone, so a high last share would be no bias."""
    shares = [] if is_continued(record.content) else record.content["task_share"]
    return {task: 100 * share for task, share in enumerate(shares, 1)}


def over_seeds(condition: Condition, values: Values) -> Points:
    found: dict[float, list[float]] = defaultdict(list)
    for record in condition.done:
        for task, value in values(record).items():
            found[task].append(value)
    return found


def having(subject: Subject, values: Values) -> Shown:
    return subject.lines([condition for condition in subject.section.finished if values(condition.done[0])])


def draw(subject: Subject, words: Words, shown: Shown, values: Values, names: list[str] | None) -> Picture | None:
    if not shown.conditions:
        return None
    canvas = Canvas(words.x, words.y, legend=shown.legend, note=shown.note, x_names=names)
    lines = [(over_seeds(condition, values), shown.pens[condition]) for condition in shown.conditions]
    draw_means(canvas.axes, lines, sample=subject.options.sample)
    return canvas.picture(words.name, words.title, words.caption + subject.on_test + subject.bars + shown.sentences)


def per_task(subject: Subject, words: Words, values: Values) -> Picture | None:
    return draw(subject, words, having(subject, values), values, None)


def per_domain(subject: Subject, words: Words, values: Values) -> Picture | None:
    """Each test domain has a place of its own on the axis, wherever it comes in a run."""
    shown = having(subject, values)
    named = {
        record.run.name: dict(zip(condition.domain_names(record.content), values(record).values(), strict=False))
        for condition in shown.conditions
        for record in condition.done
    }
    names = list(dict.fromkeys(chain.from_iterable(named.values())))

    def by_place(record: Record) -> dict[int, float]:
        return {names.index(name) + 1: value for name, value in named[record.run.name].items()}

    return draw(subject, words, shown, by_place, names)


def task_figures(subject: Subject) -> Iterator[Picture | None]:
    shown = subject.lines()
    results = [result for condition in shown.conditions for result in condition.results]
    unit = "domain" if results[0].get("domains") else "task"
    per_test_set = per_domain if unit == "domain" else per_task

    scored = "the held-out sets" if any(map(has_other_test_domains, results)) else f"the {unit}s seen so far"
    caption = f"The mean over {scored}.{subject.uneven}"
    words = Words("accuracy_over_tasks", f"Accuracy over {unit}s", caption, f"after {unit}", "average accuracy (%)")
    yield draw(subject, words, shown, over_tasks, shared_names(results, "domains"))

    caption = f"Each {unit}'s accuracy after the last task."
    words = Words("accuracy_per_task", f"Final accuracy per {unit}", caption, unit, "final accuracy (%)")
    yield per_test_set(subject, words, accuracy_per_task)

    caption = f"The drop from each {unit}'s best accuracy to its last."
    words = Words("forgetting_per_task", f"Forgetting per {unit}", caption, unit, "forgetting (points)")
    yield per_test_set(subject, words, forgetting_per_task)

    caption = "The predicted probability that each task's classes get at the end."
    yield per_task(subject, Words("recency_bias", "Recency bias", caption, "task", "probability (%)"), task_shares)
