"""Each published figure beside the measured one."""

from statistics import fmean
from typing import Any

from cl_sweeps.config.composer import Composer
from cl_sweeps.config.presets import make_settings
from cl_sweeps.report.conditions import CURRENT, Condition
from cl_sweeps.report.formats import Numbers, Row, Table, number, spread
from cl_sweeps.report.sections import Section
from cl_sweeps.reproduce.studies import Published, Study, rules
from cl_sweeps.settings import as_typed

IDENTITY = ("benchmark", "scale", "method", "addon", "buffer")
FREE = ("seed", "precision")  # no part of a protocol
NOT_RUN = "not run"


def changes(condition: Condition, protocol: dict[str, Any]) -> list[str]:
    """The settings in which it departs from a protocol. One that was added after its runs is no departure."""
    used, wanted = as_typed(condition.settings), as_typed(protocol)
    keys = {*used, *(key for key in wanted if key.endswith("_target_"))} - set(FREE)
    return sorted(key.removeprefix("strategies.") for key in keys if used.get(key) != wanted.get(key))


def has_all_images(condition: Condition, study: Study) -> bool:
    settings = condition.settings
    return all(
        sum(result["reliability"]["count"]) >= study.images["test"]
        and result["steps"] * settings["batch_size"] >= study.images["train"] * settings["epochs"]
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


def verdict(accuracies: list[float], figure: Published | None, reason: str | None) -> str:
    if not accuracies:
        return NOT_RUN
    if figure is None:
        return "no published figure"
    if reason:
        return f"none: {reason}"
    return "reproduced" if round(abs(fmean(accuracies) - figure.accuracy), 6) <= figure.tolerance else "differs"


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
        job = composer.expand([*overrides, *rules().scales[scale]])[0]
        protocol = make_settings(composer.compose(job), "fp32")[0].plain()
        identity = (*IDENTITY, *{"lambda"} & typed.keys())
        reasons = {
            condition: obstacle(condition, protocol, study, scale)
            for condition in finished
            if all(condition.settings[key] == protocol[key] for key in identity)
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
                "tolerance": number(figure.tolerance) if figure else None,
                "measured": spread(accuracies),
                "n": len(accuracies) or None,
                "ECE": spread(found.values("ece").values()) if found else None,
                "verdict": verdict(accuracies, figure, reasons[found] if found else None),
                "trained by": "earlier code" if found in stale else None,
            }
        )
    where = {"quick": "on the quick benchmark", "small": "at scale=small"}.get(scale)
    shortened = f" Measured {where}, which is not comparable with the published figures." if where else ""
    caption = (
        f"Final average accuracy and ECE, in percent: mean ± population deviation over n seeds.{shortened} "
        f"Published figures: {study.source}."
    )
    return Table(study.name, study.title, caption, rows)
