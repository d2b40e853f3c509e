"""Final accuracy against a setting that a sweep varied."""

from dataclasses import replace
from itertools import chain

from cl_sweeps.report.conditions import Condition, deciding_score, titles
from cl_sweeps.report.figures.canvas import Canvas, Picture
from cl_sweeps.report.figures.lines import draw_means, log_axis
from cl_sweeps.report.figures.pens import DASHES, pens
from cl_sweeps.report.figures.selection import MAX_LINES, mean_score, merit
from cl_sweeps.report.figures.subject import Subject
from cl_sweeps.store.result import VALIDATION

AXES = {"lambda": "λ", "buffer": "buffer size", "lr": "learning rate"}


def level_lines(subject: Subject, key: str, families: dict[Condition, list[Condition]]) -> list[Condition]:
    """The conditions to draw as level lines, since they do not depend on the setting.

    For lambda these are the base methods, and for the buffer the baselines that have none.
    """
    selection, swept = subject.selection, set(chain.from_iterable(families.values()))
    if key == "lambda":
        found = {selection.references.get(member) for member in swept} - swept
        return [condition for condition in subject.section.finished if condition in found]
    return selection.baselines([one for one in subject.section.finished if one.settings[key] is None])


def own_members(family: list[Condition]) -> list[Condition]:
    """Those that can give a line its name and pen. A preset that won a search may lie on two lines."""
    return [member for member in family if not member.won_as_preset] or family


def against(subject: Subject, key: str) -> Picture | None:
    section, selection = subject.section, subject.selection
    swept = ([member for member in family if member.settings[key] is not None] for family in section.families(key))
    every = {max(own_members(family), key=merit): family for family in swept if len(family) > 1}
    if not every:
        return None
    candidates = {*every, *level_lines(subject, key, every)}
    shown = selection.most_telling([one for one in section.finished if one in candidates], MAX_LINES)
    families = {best: every[best] for best in shown if best in every}
    if not families:
        return None

    names = titles(section.conditions, omitted=[key])
    firsts = {best: own_members(family)[0] for best, family in families.items()}
    styles = pens([firsts.get(one, one) for one in shown], subject.method_pens)
    legend = {
        one: (subject.title(one, names[one]), styles[firsts[one]])
        if one in families
        else (subject.title(one), replace(styles[one], dash=DASHES[0]))
        for one in shown
    }
    score = deciding_score([*chain.from_iterable(families.values()), *shown])  # these figures are read to choose
    split = "validation" if score == VALIDATION else section.split
    note = selection.note(len(shown), len(candidates), "lines")
    canvas = Canvas(AXES[key], f"final {split} accuracy (%)", legend=list(legend.values()), note=note)

    levels = sorted({member.settings[key] for family in families.values() for member in family})
    log_axis(canvas.axes, levels[0], levels[-1], levels)
    lines = [
        ({member.settings[key]: list(member.scores(score).values()) for member in family}, legend[best][1])
        for best, family in families.items()
    ]
    draw_means(canvas.axes, lines, sample=subject.options.sample)
    flat = [one for one in shown if one not in families]
    for condition in flat:  # its marker stands at the edge, where it is not read as a point of the sweep
        level = mean_score(condition, score)
        across, pen = canvas.axes.get_yaxis_transform(), legend[condition][1]
        canvas.axes.plot(
            [0, 1], [level, level], transform=across, markevery=[1], clip_on=False, zorder=1.8, **pen.style
        )

    caption = f"Final {split} accuracy.{subject.bars}"
    if flat:
        caption += " A level dashed line is the mean of a baseline."
    caption += subject.uneven + subject.sentences(shown, len(candidates)) + subject.other_images
    return canvas.picture(f"accuracy_against_{key}", f"Accuracy against {AXES[key]}", caption)
