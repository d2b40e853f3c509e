"""The figures of one section. Their number and size do not grow with the store."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations, zip_longest
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cl_sweeps import metrics
from cl_sweeps.report.comparable import OTHER_IMAGES, all_on_same_images, obstacle, scored_domains
from cl_sweeps.report.conditions import Condition, deciding_score, group_by, shared_label
from cl_sweeps.report.figures.axes import first_task, row_tasks, shared_names
from cl_sweeps.report.figures.canvas import COLOURS, Canvas, Picture, pen, styled
from cl_sweeps.report.figures.heatmaps import accuracy_matrices, confusion_matrices
from cl_sweeps.report.figures.traces import mean_line, seeds_share_steps, task_changes
from cl_sweeps.report.options import Options
from cl_sweeps.report.pairs import against_base_methods
from cl_sweeps.report.records import Reader, Record
from cl_sweeps.report.sections import Section
from cl_sweeps.store.result import ANYTIME, VALIDATION, Score, has_other_test_domains, is_continued, is_uneven
from cl_sweeps.store.summary import readouts_differ

MAX_LINES = len(COLOURS)
MAX_PANELS = 9
MAX_TRACE_POINTS = 400
MAX_NAMED_CLASSES = 40  # more are sorted by their accuracy
MAX_BOUNDARIES = 50
REFERENCE = {"color": "#777777", "linestyle": "--", "linewidth": 0.8}


def mean_score(condition: Condition, score: Score) -> float:
    return fmean(condition.scores(score).values())


def merit(condition: Condition) -> float:
    """What decides whether it is drawn: its validation accuracy if it has one, and else its test accuracy."""
    return mean_score(condition, deciding_score([condition]))


def most_telling(conditions: Sequence[Condition], count: int) -> list[Condition]:
    """Each method's most accurate condition, then each one's second, and so on; in their first order."""
    ranked = group_by(sorted(conditions, key=merit, reverse=True), lambda condition: condition.method)
    chosen = [condition for condition in chain.from_iterable(zip_longest(*ranked.values())) if condition][:count]
    return [condition for condition in conditions if condition in chosen]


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


def probed(record: Record, name: str) -> dict[int, float]:
    return {task: means[name] for task, means in enumerate(record.probes, first_task(record.content)) if name in means}


def in_thousands(step: float, _: float) -> str:
    return f"{step / 1000:g}k" if step >= 1000 else f"{step:g}"


class Figures:
    def __init__(self, section: Section, options: Options, reader: Reader) -> None:
        self.section, self.options, self.reader = section, options, reader
        self.lines = most_telling(section.finished, MAX_LINES)
        self.panels = most_telling(section.finished, MAX_PANELS)
        self.pens = {condition: pen(index) for index, condition in enumerate(self.lines)}
        # Beside tables that lead with validation scores, a figure must say that it shows others.
        validated = any(result["validation"] for result in section.results)
        self.on_test = " On the test images." if validated else ""
        if any(map(is_continued, section.results)):
            self.on_test += " A continued run is scored on its new data only."
        self.same_images = all_on_same_images(section.finished, section.split)
        self.other_images = "" if self.same_images else f" {OTHER_IMAGES}"
        self.on_test += self.other_images
        self.bars = f"Mean ± {options.deviation} over seeds."
        if len({frozenset(record.seed for record in condition.done) for condition in section.finished}) > 1:
            self.bars += " Not all conditions have the same seeds: see the results table."
        self.some_lines = self.selection(len(self.lines), len(section.finished))
        self.some_panels = self.selection(len(self.panels), len(section.finished))
        self.name_readouts = readouts_differ(section.results)
        self.uneven = (
            " Tasks or classes are uneven: see the results table." if any(map(is_uneven, section.results)) else ""
        )

    def all(self) -> list[Picture]:
        with styled():
            return [picture for picture in self.pictures() if picture] if self.lines else []

    def pictures(self) -> Iterator[Picture | None]:
        yield self.against("lambda", "λ")
        yield self.against("buffer", "buffer")
        results = [result for condition in self.lines for result in condition.results]
        unit = "domain" if results[0].get("domains") else "task"
        scored = "the held-out sets" if any(map(has_other_test_domains, results)) else f"the {unit}s seen so far"
        yield self.per_task(
            ("accuracy_over_tasks", f"Accuracy over {unit}s", f"The mean over {scored}.{self.uneven}"),
            (f"after {unit}", "average accuracy (%)"),
            over_tasks,
            shared_names(results, "domains"),
        )
        per_test_set = self.per_domain if unit == "domain" else self.per_task
        yield per_test_set(
            ("accuracy_per_task", f"Final accuracy per {unit}", f"Each {unit}'s accuracy after the last task."),
            (unit, "final accuracy (%)"),
            accuracy_per_task,
        )
        yield per_test_set(
            (
                "forgetting_per_task",
                f"Forgetting per {unit}",
                f"The drop from each {unit}'s best accuracy to its last.",
            ),
            (unit, "forgetting (points)"),
            forgetting_per_task,
        )
        yield self.per_task(
            ("recency_bias", "Recency bias", "The predicted probability that each task's classes get at the end."),
            ("task", "share of probability (%)"),
            task_shares,
        )
        yield self.stability_gap()
        yield self.anytime_accuracy()
        yield self.per_class()
        yield self.reliability()
        yield self.training_time()
        titles = {condition: self.label(condition) for condition in self.panels}
        yield accuracy_matrices(titles, self.on_test + self.some_panels)
        yield confusion_matrices(titles, self.section.split, self.on_test + self.some_panels)
        yield self.objective()
        yield self.probes(("grad_norm/", "grad_cosine/"), "gradients", "Gradients")
        yield self.probes(("diagnostic/",), "diagnostics", "Diagnostics")

    def selection(self, shown: int, total: int) -> str:
        if shown == total:
            return ""
        validated = [bool(condition.scores(VALIDATION)) for condition in self.section.finished]
        if self.section.split == "validation" or all(validated):
            basis = "validation accuracy"
        else:
            basis = (
                f"test accuracy{' where they have no validation score' if any(validated) else ''}, which flatters them"
            )
        return f" Showing {shown} of {total}; choose others with --only. These were picked by their {basis}."

    def label(self, *conditions: Condition) -> str:
        """The words that they share, with their readout and their test domains where the section has several."""
        label = shared_label(list(conditions))
        if self.name_readouts and "readout" not in conditions[0].keys:
            label += f" readout={conditions[0].settings['readout']}"
        if not self.same_images and (domains := scored_domains(conditions[0])):
            label += f" (scored on {domains})"
        return label

    def legend(self, conditions: Sequence[Condition]) -> list[tuple[str, dict[str, str]]]:
        return [(self.label(condition), self.pens[condition]) for condition in conditions]

    def deviation(self, values: Sequence[float]) -> float:
        return float(np.std(values, ddof=int(self.options.sample))) if len(values) > 1 else 0.0

    def curve(self, axes: Axes, points: dict[Any, list[float]], style: dict[str, Any]) -> None:
        x = sorted(points)
        mean, deviation = (np.array([measure(points[at]) for at in x]) for measure in (fmean, self.deviation))
        axes.plot(x, mean, markevery=1 + len(x) // 25, **style)
        if deviation.any():
            axes.vlines(x, mean - deviation, mean + deviation, color=style["color"], linewidth=1, alpha=0.6)

    def curves(self, axes: Axes, values: Callable[[Record], dict[int, float]]) -> None:
        for condition in self.lines:
            pairs = [pair for record in condition.done for pair in values(record).items()]
            points = {
                task: [pair[1] for pair in found] for task, found in group_by(pairs, lambda pair: pair[0]).items()
            }
            if points:
                self.curve(axes, points, self.pens[condition])

    def per_task(
        self,
        words: tuple[str, str, str],
        labels: tuple[str, str],
        values: Callable[[Record], dict[int, float]],
        names: list[str] | None = None,
    ) -> Picture | None:
        if not (drawn := [condition for condition in self.lines if values(condition.done[0])]):
            return None
        canvas = Canvas(*labels, legend=self.legend(drawn), x_names=names)
        self.curves(canvas.axes, values)
        name, title, caption = words
        return canvas.picture(name, title, f"{caption}{self.on_test} {self.bars}{self.some_lines}")

    def per_domain(
        self, words: tuple[str, str, str], labels: tuple[str, str], values: Callable[[Record], dict[int, float]]
    ) -> Picture | None:
        """Each test domain has a place of its own on the axis, wherever it comes in a run."""
        named = {
            record.run.name: dict(zip(condition.domain_names(record.content), values(record).values(), strict=False))
            for condition in self.lines
            for record in condition.done
        }
        names = list(dict.fromkeys(chain.from_iterable(named.values())))

        def by_place(record: Record) -> dict[int, float]:
            return {names.index(name) + 1: value for name, value in named[record.run.name].items()}

        return self.per_task(words, labels, by_place, names)

    def against(self, key: str, symbol: str) -> Picture | None:
        every = self.section.families(key)
        if not (families := sorted(every, key=lambda family: -max(map(merit, family)))[:MAX_LINES]):
            return None
        legend = [(self.label(*family), pen(index)) for index, family in enumerate(families)]
        bases = dict(against_base_methods(self.section)) if key == "lambda" else {}
        references = {bases[family[0]]: pen(i)["color"] for i, family in enumerate(families) if family[0] in bases}
        dashed = [(self.label(base), {"color": colour, "linestyle": "--"}) for base, colour in references.items()]
        score = deciding_score([*chain.from_iterable(families), *references])  # these figures are read to choose
        split = "validation" if score == VALIDATION else self.section.split
        canvas = Canvas(symbol, f"final {split} accuracy (%)", legend=legend + dashed)
        for family, (_, style) in zip(families, legend, strict=True):
            points = {member.settings[key]: list(member.scores(score).values()) for member in family}
            self.curve(canvas.axes, points, style)
        for base, colour in references.items():
            canvas.axes.axhline(mean_score(base, score), color=colour, linestyle="--", linewidth=1)
        levels = sorted({member.settings[key] for family in families for member in family})
        if levels[0] > 0:
            canvas.axes.set_xscale("log")
        else:
            canvas.axes.set_xscale("symlog", linthresh=min(abs(level) for level in levels if level))
        ticks = levels[:: 1 + len(levels) // 10]
        canvas.axes.set_xticks(ticks, [f"{level:g}" for level in ticks])
        canvas.axes.minorticks_off()
        caption = f"Final {split} accuracy. {self.bars}{self.uneven}{self.selection(len(families), len(every))}"
        caption += self.other_images
        return canvas.picture(f"accuracy_against_{key}", f"Accuracy against {symbol}", caption)

    def during_training(self, key: str, words: tuple[str, str, str], y: str) -> Picture | None:
        having = [one for one in self.section.finished if one.values("curve", key)]
        if not (drawn := most_telling(having, MAX_LINES)):
            return None
        pens = self.pens if set(drawn) <= set(self.pens) else {one: pen(index) for index, one in enumerate(drawn)}
        colours = {condition: pens[condition]["color"] for condition in drawn}
        by_task = not all(map(seeds_share_steps, drawn))
        legend = [(self.label(condition), {"color": colour}) for condition, colour in colours.items()]
        canvas = Canvas("tasks learned" if by_task else "step", y, legend=legend)
        for condition, colour in colours.items():
            line = mean_line(condition, key, by_task=by_task)
            canvas.axes.plot(*line, linewidth=1, color=colour, marker="." if len(line.x) == 1 else "")
        changes = {places: colours[one] for one in drawn if (places := task_changes(one, by_task=by_task))}
        for places, colour in changes.items():  # in a line's own colour, where the lines' tasks end elsewhere
            for place in places if len(places) <= MAX_BOUNDARIES else ():
                canvas.axes.axvline(place, color=colour if len(changes) > 1 else "#777777", ls=":", linewidth=0.8)
        canvas.axes.xaxis.set_major_formatter(in_thousands)

        name, title, caption = words
        caption += " The mean over seeds. Dotted lines mark the changes of task."
        if by_task:
            caption += (
                " The seeds' tasks end at different steps, so each task is drawn one unit wide, "
                "and each seed is interpolated between its evaluations."
            )
        if found := {obstacle(*pair, ANYTIME, self.section.split) for pair in combinations(drawn, 2)} - {""}:
            caption += f" Lines that differ in these are not comparable: {', '.join(sorted(found))}."
        return canvas.picture(name, title, caption + self.on_test + self.selection(len(drawn), len(having)))

    def stability_gap(self) -> Picture | None:
        caption = (
            "Accuracy on the tasks before the one being learned. The gap is the dip after a change of task, "
            "where each line starts again, since one more task counts. "
            "Where a point stands for several evaluations, it is their lowest."
        )
        words = "stability_gap", "Stability gap", caption
        return self.during_training("earlier_accuracy", words, "accuracy on earlier tasks (%)")

    def anytime_accuracy(self) -> Picture | None:
        caption = "The mean over the held-out sets that are scored so far, during training."
        words = "anytime_accuracy", "Accuracy during training", caption
        return self.during_training("accuracy", words, "average accuracy (%)")

    def per_class(self) -> Picture | None:
        if not (drawn := [condition for condition in self.lines if condition.class_means]):
            return None
        names = list(dict.fromkeys(name for condition in drawn for name in condition.class_means))
        if len(names) <= MAX_NAMED_CLASSES:
            legend = [(label, style | {"linestyle": ""}) for label, style in self.legend(drawn)]
            canvas = Canvas("class", "final accuracy (%)", legend=legend, x_names=names)
            for condition, (_, style) in zip(drawn, legend, strict=True):
                places = [names.index(name) + 1 for name in condition.class_means]
                canvas.axes.plot(places, list(condition.class_means.values()), alpha=0.85, **style)  # type: ignore[arg-type]
            canvas.axes.grid(axis="x")
        else:
            canvas = Canvas("classes, sorted by their accuracy", "final accuracy (%)", legend=self.legend(drawn))
            for condition in drawn:
                ranked = enumerate(sorted(condition.class_means.values()), start=1)
                self.curve(canvas.axes, {rank: [accuracy] for rank, accuracy in ranked}, self.pens[condition])
        caption = f"Each class's accuracy after the last task: the mean over seeds.{self.on_test}{self.some_lines}"
        return canvas.picture("accuracy_per_class", "Final accuracy per class", caption)

    def reliability(self) -> Picture:
        canvas = Canvas("confidence (%)", "accuracy (%)", legend=self.legend(self.lines))
        canvas.axes.plot([0, 100], [0, 100], **REFERENCE)  # type: ignore[arg-type]
        for condition in self.lines:
            bins = list(condition.values("reliability").values())
            counts = np.array([found["count"] for found in bins])
            total = counts.sum(axis=0)
            kept = total >= 0.01 * total.sum()
            x, y = (
                100 * (counts * [found[name] for found in bins]).sum(axis=0)[kept] / total[kept]
                for name in ("confidence", "accuracy")
            )
            canvas.axes.plot(x, y, **self.pens[condition])  # type: ignore[arg-type]
        caption = (
            "The final predictions of all seeds, pooled into 15 bins; bins with under 1% of them are left out. "
            f"Below the diagonal is overconfident.{self.on_test}{self.some_lines}"
        )
        return canvas.picture("reliability", "Reliability", caption)

    def objective(self) -> Picture | None:
        traces = {}
        for condition in self.panels:
            first = condition.done[0]
            if rows := [row for row in self.reader.history(first.run) if "loss/total" in row]:
                traces[f"{condition.label} seed={first.seed}"] = rows
        if not traces:
            return None
        terms = dict.fromkeys(
            name for rows in traces.values() for row in rows for name in row if name.startswith("loss/")
        )
        colours = [colour for colour in COLOURS if colour != "#222222"]
        styles = {
            name: {"color": colours[i % len(colours)], "linestyle": ["-", "--", ":"][i // len(colours) % 3]}
            for i, name in enumerate(name for name in terms if name != "loss/total")
        }
        styles = {"loss/total": {"color": "#222222"}, **styles}
        legend = [(name.removeprefix("loss/"), style) for name, style in styles.items()]
        canvas = Canvas("step", "weighted loss", legend=legend, panels=list(traces))
        for axes, rows in zip(canvas.panels, traces.values(), strict=True):
            width = 1 + len(rows) // MAX_TRACE_POINTS
            for name, style in styles.items():
                if points := [(row["step"], row[name]) for row in rows if name in row]:
                    means = [np.mean(points[i : i + width], axis=0) for i in range(0, len(points), width)]
                    marker = "." if len(means) == 1 else ""
                    axes.plot(*np.transpose(means), linewidth=1, marker=marker, **style)  # type: ignore[arg-type]
            axes.xaxis.set_major_formatter(in_thousands)
        caption = f"Each weighted term of the loss and their total, for one seed.{self.some_panels}"
        return canvas.picture("objective", "Objective", caption)

    def probes(self, prefixes: tuple[str, ...], name: str, title: str) -> Picture | None:
        found = {
            condition: {key for task in condition.done[0].probes for key in task if key.startswith(prefixes)}
            for condition in self.section.finished
        }
        drawn = [condition for condition in self.lines if found[condition]]
        if not drawn:
            return None
        keys = sorted({key for condition in drawn for key in found[condition]}, key=lambda key: key.split("/")[::-1])
        words = {"grad_norm": "norm of ", "grad_cosine": "cosine of ce and ", "diagnostic": ""}
        titles = [words[kind] + term for kind, _, term in (key.partition("/") for key in keys[:MAX_PANELS])]
        canvas = Canvas("task", "", legend=self.legend(drawn), panels=titles)
        for axes, key in zip(canvas.panels, keys, strict=False):
            self.curves(axes, lambda record, key=key: probed(record, key))  # type: ignore[misc]
            if key.startswith("grad_cosine/"):
                axes.axhline(0, **REFERENCE)  # type: ignore[arg-type]
        more = " The table has the other measures." if len(keys) > MAX_PANELS else ""
        some = self.selection(len(drawn), sum(map(bool, found.values())))
        return canvas.picture(name, title, f"The mean within each task. {self.bars}{some}{more}")

    def training_time(self) -> Picture:
        legend = [(label, style | {"linestyle": ""}) for label, style in self.legend(self.lines)]
        canvas = Canvas("training time (seconds)", "final accuracy (%)", legend=legend)
        for condition, (_, style) in zip(self.lines, legend, strict=True):
            seconds, scores = condition.values("times", "train"), condition.values("final_accuracy")
            canvas.axes.plot(list(seconds.values()), list(scores.values()), alpha=0.85, **style)  # type: ignore[arg-type]
        canvas.axes.set_xlim(0, 1.05 * canvas.axes.get_xlim()[1])
        machines = {str(found) for condition in self.lines for found in condition.values("hardware").values()}
        caption = "One point for each run. Times are wall-clock, and include any wait for a busy machine."
        if len(machines) > 1:
            caption += " These runs differ in hardware or threads, so their times are not comparable."
        return canvas.picture(
            "accuracy_against_time", "Accuracy against training time", caption + self.on_test + self.some_lines
        )
