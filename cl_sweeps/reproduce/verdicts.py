"""Each published figure beside the measured one."""

from statistics import fmean
from typing import Any

from cl_sweeps.config.composer import Composed, Composer
from cl_sweeps.config.origin import followers
from cl_sweeps.config.presets import make_settings
from cl_sweeps.report.conditions import CURRENT, Condition
from cl_sweeps.report.formats import ColumnNote, Numbers, Row, Sentence, Table, number, spread
from cl_sweeps.report.sections import Section
from cl_sweeps.reproduce.studies import Published, Study, rules
from cl_sweeps.settings import as_typed

IDENTITY = ("benchmark", "scale", "method", "addon", "buffer", "encoder")
FREE = ("seed", "precision", "eval_steps", "eval_images")  # no part of a protocol
NOT_RUN = "not run"


def protocol_of(job: Composed) -> dict[str, Any]:
    """A job's settings under their typed names. Those that follow the seed stand as they were written."""
    settings = make_settings(job, "fp32")[0].plain()
    return as_typed(settings) | followers(settings, job.follows_seed)


def changes(condition: Condition, protocol: dict[str, Any]) -> list[str]:
    """The settings in which it departs from a protocol. One that was added after its runs is no departure."""
    used = as_typed(condition.settings) | condition.origin.follows_seed
    keys = {*used, *(key for key in protocol if key.endswith("_target_"))} - set(FREE)
    return sorted(key.removeprefix("strategies.") for key in keys if used.get(key) != protocol.get(key))


def has_all_images(condition: Condition, study: Study) -> bool:
    def trained(result: dict[str, Any]) -> float:
        """A method that is fitted in closed form takes no steps, and counts its images itself."""
        stepped = result["steps"] * condition.settings["batch_size"] / condition.settings["epochs"]
        return max(stepped, *(row.get("fitted_images", 0) for row in result["diagnostics"] or [{}]))

    return all(
        sum(result["reliability"]["count"]) >= study.images["test"] and trained(result) >= study.images["train"]
        for result in condition.results
    )


def obstacle(condition: Condition, protocol: dict[str, Any], study: Study, scale: str) -> str | None:
    """Why its result says nothing about the paper's."""
    if changed := changes(condition, protocol):
        return "changed " + ", ".join(changed if len(changed) <= 3 else [*changed[:3], "…"])
    if scale != "full":
        return f"{scale} scale"
    if not has_all_images(condition, study):
        return "part of the data"
    return f"under {rules().min_seeds} seeds" if len(condition.done) < rules().min_seeds else None


def verdict(accuracies: list[float], study: Study, figure: Published | None, reason: str | None) -> str:
    if not accuracies:
        return NOT_RUN
    if figure is None:
        return "no published figure"
    if reason:
        return f"none: {reason}"
    return "reproduced" if round(abs(fmean(accuracies) - figure.accuracy), 6) <= study.tolerance(figure) else "differs"


def quoted(study: Study, mean: float, deviation: float | None) -> Numbers:
    """With as many decimals as the study's source gives."""
    digits = max(len(str(figure.accuracy).partition(".")[2]) for figure in study.published)
    text = " ± ".join(f"{value:.{digits}f}" for value in (mean, deviation) if value is not None)
    return Numbers(text, {"": mean, " deviation": deviation})


def judge(study: Study, scale: str, sections: list[Section], composer: Composer) -> Table:
    finished = [condition for section in sections for condition in section.finished]
    stale = {
        one for section in sections for one in section.finished if not section.current or one.shown["code"] != CURRENT
    }
    conditions = study.conditions(composer)
    rows: list[Row] = []
    for overrides in conditions:
        typed = dict(override.split("=") for override in overrides)
        job = composer.expand([*overrides, *study.at_scale(scale)])[0]
        protocol = protocol_of(composer.compose(job))
        identity = (*IDENTITY, *{"lambda"} & typed.keys())
        reasons = {
            condition: obstacle(condition, protocol, study, scale)
            for condition in finished
            if all(condition.settings.get(key) == protocol.get(key) for key in identity)
        }
        # Of several candidates the most faithful is taken, whatever its accuracy.
        found = min(
            reasons,
            key=lambda one: (
                len(changes(one, protocol)),
                bool(reasons[one]),
                one in stale,
                -len(one.done),
            ),
            default=None,
        )
        accuracies = list(found.values("final_accuracy").values()) if found else []
        figure = study.figure(overrides)
        varied = [item for item in overrides if not all(item in other for other in conditions)]
        rows.append(
            {
                "condition": " ".join([typed["method"], *(item for item in varied if not item.startswith("method="))]),
                "published": quoted(study, figure.accuracy, figure.deviation) if figure else None,
                "authors' rerun": quoted(study, *figure.rerun) if figure and figure.rerun else None,
                "tolerance": number(study.tolerance(figure)) if figure else None,
                "measured": spread(accuracies),
                "n": len(accuracies) or None,
                "ECE": spread(found.values("ece").values()) if found else None,
                "verdict": verdict(accuracies, study, figure, reasons[found] if found else None),
                "trained by": "earlier code" if found in stale else None,
            }
        )
    return Table(study.name, study.title, caption(study, scale), rows)


def caption(study: Study, scale: str) -> list[Sentence]:
    measured = "“Measured” is the mean ± population deviation over seeds."
    if scale != "full":
        where = "on the quick benchmark" if scale == "quick" else f"at scale={scale}"
        measured += f" The runs are {where}, which is not comparable with the published figures."
    return [
        "Final average accuracy, in percent.",
        ColumnNote("measured", measured),
        ColumnNote("ECE", "“ECE” is the same runs' calibration error, in percent."),
        ColumnNote("published", f"Published figures: {study.source}."),
    ]
