"""What the figures of one section share: the conditions that they show, their names and pens, and caption sentences."""

from collections.abc import Sequence

from cl_sweeps.report.comparable import OTHER_IMAGES, all_on_same_images, scored_domains
from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.figures.pens import Pen, method_pens, pens
from cl_sweeps.report.figures.selection import MAX_LINES, MAX_PANELS, Selection
from cl_sweeps.report.options import Options
from cl_sweeps.report.sections import Section
from cl_sweeps.store.result import is_continued, is_uneven
from cl_sweeps.store.summary import readouts_differ


class Shown:
    """The conditions of one figure, chosen among those that have something to show in it."""

    def __init__(self, subject: "Subject", having: Sequence[Condition], count: int) -> None:
        self.conditions = subject.selection.most_telling(having, count)
        self.pens = subject.pens(self.conditions)
        self.titles = {condition: subject.title(condition) for condition in self.conditions}
        self.legend = [(self.titles[condition], self.pens[condition]) for condition in self.conditions]
        self.note = subject.selection.note(len(self.conditions), len(having))
        self.sentences = subject.sentences(self.conditions, len(having))


class Subject:
    def __init__(self, section: Section, options: Options) -> None:
        self.section, self.options = section, options
        self.selection = Selection(section, options)
        self.method_pens = method_pens((one.method for one in section.conditions), options.choices.colours)
        self.usual = self.selection.most_telling(section.finished, MAX_LINES)
        self.same_images = all_on_same_images(section.finished, section.split)

        # Each of these is empty, or whole sentences after a space.
        self.other_images = "" if self.same_images else f" {OTHER_IMAGES}"
        # Beside tables that lead with validation scores, a figure must say that it shows others.
        self.on_test = " On the test images." if any(result["validation"] for result in section.results) else ""
        if any(map(is_continued, section.results)):
            self.on_test += " A continued run is scored on its new data only."
        self.on_test += self.other_images
        uneven = any(map(is_uneven, section.results))
        self.uneven = " Tasks or classes are uneven: see the results table." if uneven else ""
        self.bars = " One seed."
        if any(len(condition.done) > 1 for condition in section.finished):
            self.bars = f" Mean ± {options.deviation} over seeds; lines are set slightly apart, so that bars show."
        if len({frozenset(record.seed for record in condition.done) for condition in section.finished}) > 1:
            self.bars += " Not all conditions have the same seeds: see the results table."

    def lines(self, having: Sequence[Condition] | None = None) -> Shown:
        return Shown(self, self.section.finished if having is None else having, MAX_LINES)

    def panels(self, having: Sequence[Condition] | None = None) -> Shown:
        return Shown(self, self.section.finished if having is None else having, MAX_PANELS)

    def pens(self, conditions: Sequence[Condition]) -> dict[Condition, Pen]:
        """A condition keeps its shade from figure to figure, unless others of its method appear beside it."""
        others = {condition.method for condition in conditions if condition not in self.usual}
        beside = [one for one in self.usual if one.method not in others and one not in conditions]
        return pens([*conditions, *beside], self.method_pens)

    def title(self, condition: Condition, title: str | None = None) -> str:
        """With its test domains, where the section has several."""
        title = title or condition.title
        if not self.same_images and (domains := scored_domains(condition)):
            title += f", scored on {domains}"
        return title

    def sentences(self, shown: Sequence[Condition], total: int) -> str:
        """For a caption: the readouts that differ without a label saying so, and what was left out."""
        readouts = ""
        if readouts_differ([result for condition in shown for result in condition.results]):
            unsaid = [one for one in shown if one.settings["readout"] != "linear" and "readout" not in one.keys]
            if names := dict.fromkeys(f"{one.name} uses {one.settings['readout']}" for one in unsaid):
                readouts = f" The readouts differ: {', '.join(names)}."
        return readouts + self.selection.sentences(len(shown), total)
