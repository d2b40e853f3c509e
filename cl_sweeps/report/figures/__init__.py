"""The figures of one section. Their number and size do not grow with the store."""

from collections.abc import Iterator

from cl_sweeps.report.figures.canvas import Picture
from cl_sweeps.report.figures.heatmaps import accuracy_matrices, confusion_matrices
from cl_sweeps.report.figures.online import online_figures
from cl_sweeps.report.figures.predictions import per_class, reliability
from cl_sweeps.report.figures.searches import search_figures
from cl_sweeps.report.figures.sensitivity import AXES, against
from cl_sweeps.report.figures.style import styled
from cl_sweeps.report.figures.subject import Subject
from cl_sweeps.report.figures.tasks import task_figures
from cl_sweeps.report.figures.training import objective, probes, training_time
from cl_sweeps.report.options import Options
from cl_sweeps.report.records import Reader
from cl_sweeps.report.sections import Section

__all__ = ["Figures", "Picture"]


class Figures:
    def __init__(self, section: Section, options: Options, reader: Reader) -> None:
        self.section, self.options, self.reader = section, options, reader

    def all(self) -> list[Picture]:
        with styled():
            return [picture for picture in self.pictures() if picture]

    def pictures(self) -> Iterator[Picture | None]:
        """None stands for a figure that the runs give nothing to show."""
        subject = Subject(self.section, self.options)
        yield from search_figures(subject)
        if not self.section.finished:
            return
        for key in AXES:
            yield against(subject, key)
        yield from task_figures(subject)
        yield reliability(subject)
        yield training_time(subject)
        yield per_class(subject)
        yield from online_figures(subject)
        yield accuracy_matrices(subject)
        yield confusion_matrices(subject)
        yield objective(subject, self.reader)
        yield probes(subject, ("grad_norm/", "grad_cosine/"), "gradients", "Gradients")
        yield probes(subject, ("diagnostic/",), "diagnostics", "Diagnostics")
