"""Figures can be read at the size at which they are printed."""

import io
import re
from itertools import combinations

import numpy as np
import pytest
from drawing import legend, with_tasks
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image
from records import save, save_tuned, sections_of, seeds_of

from cl_sweeps.report.figures.canvas import Canvas
from cl_sweeps.report.figures.lines import draw_means
from cl_sweeps.report.figures.pens import SHIPPED
from cl_sweeps.report.figures.style import styled

AWKWARD = r"_my_$\frac{$_метод_with_a_name_that_goes_on_and_on_and_on_and_on_and_on_and_on_for_ever"


def written(canvas, monkeypatch):
    """Each text that is drawn, with its box in pixels."""
    found, draw = [], Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            found.append((text, text.get_window_extent(renderer)))

    with monkeypatch.context() as patch, styled():
        patch.setattr(Text, "draw", record)
        FigureCanvasAgg(canvas.figure).draw()
    return found


@pytest.mark.parametrize("tasks", [2, 5, 20, 100])
@pytest.mark.parametrize("count", [2, 10])
def test_error_bars_do_not_hide_each_other(tasks, count):
    same = {task: [40, 60] for task in range(1, tasks + 1)}
    with styled():
        axes = Canvas("task", "accuracy").axes
        draw_means(axes, [(same, pen) for pen in list(SHIPPED.values())[:count]], sample=False)
    axes.autoscale_view()
    assert all(line.get_xydata().tolist() == [[task, 50] for task in same] for line in axes.lines)
    assert len(axes.collections) == count and all(len(bars.get_segments()) >= 2 for bars in axes.collections)
    bars = [(bars.get_transform(), ends) for bars in axes.collections for ends in bars.get_segments()]
    assert all(ends[:, 1].tolist() == [40, 60] for _, ends in bars)
    pixels = np.sort([transform.transform(ends[0])[0] for transform, ends in bars])
    assert axes.bbox.x0 < pixels[0] and pixels[-1] < axes.bbox.x1
    assert 72 * np.diff(pixels).min() / axes.figure.dpi > axes.collections[0].get_linewidth()[0]


@pytest.mark.parametrize("tasks", [5, 100])
def test_no_text_is_cut_off_tiny_or_under_another(tmp_path, drawn, monkeypatch, tasks):
    for method in ("er", AWKWARD):
        for rate in (1e-5, 0.010716093154162982, 0.011, 0.3, 1.0, 3.0):
            save(tmp_path, with_tasks(seeds_of(method, [10, 20], lr=rate), tasks))
    figures = drawn(*sections_of(tmp_path))
    save_tuned(tmp_path / "tuned", "derpp", [50], **{"lambda": 0.1})
    figures |= {name: found for name, found in drawn(*sections_of(tmp_path / "tuned")).items() if "search" in name}
    assert len(figures) > 8
    for name, (canvas, _) in figures.items():
        found, page = written(canvas, monkeypatch), canvas.figure.bbox
        assert min(text.get_fontsize() for text, _ in found) >= 7
        assert [text for text, box in found if (box.min < page.min).any() or (box.max > page.max).any()] == [], name
        pairs = combinations(found, 2)
        assert [(one, other) for (one, a), (other, b) in pairs if a.padded(-1).overlaps(b)] == [], name
    assert AWKWARD in "".join(legend(figures["accuracy_against_lr"][0])).replace(" ", "")


def test_a_panel_keeps_the_end_of_a_long_label_and_whole_task_numbers():
    label = "er buffer=200 backbone.width=4 scale.keep=0.1 tasks=2 validation=0 epochs=1 lr=0.05 readout=nearest_mean"
    with styled():
        axes = Canvas("task", "", panels=[label] * 9).axes
    axes.plot([1], [5])
    assert axes.get_title().split() == label.split()
    assert all(tick == round(tick) for tick in axes.get_xticks())


@pytest.mark.parametrize(("panels", "inches"), [([AWKWARD], 3.25), ([AWKWARD, "λ"], 5.5)])
def test_files_have_a_papers_width_and_truetype_fonts_and_are_repeatable(panels, inches):
    with styled():
        first, second = (Canvas("task", "accuracy", panels=panels).picture("name", "Title", "") for _ in range(2))
    pdf = first.files["pdf"]
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) == 72 * inches
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    png = Image.open(io.BytesIO(first.files["png"]))
    assert png.width / png.info["dpi"][0] == pytest.approx(inches, abs=0.01)
    assert first.wide == (inches > 3.25) and first.files == second.files
