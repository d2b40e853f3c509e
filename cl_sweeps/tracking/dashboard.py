"""A ready W&B workspace for the runs of a project."""

import sys
from typing import Any

from cl_sweeps.errors import SettingError
from cl_sweeps.manual import command_parser
from cl_sweeps.tracking.destination import chosen_settings, has_login

TIMEOUT = 30  # seconds to wait for the server
FIRST_TASKS = 5


def sections() -> dict[str, list[Any]]:
    import wandb_workspaces.reports.v2 as wr

    def curve(title: str, x: str, *y: str, **options: Any) -> Any:
        return wr.LinePlot(title=title, x=x, y=list(y), groupby_aggfunc="mean", groupby_rangefunc="stddev", **options)

    def bars(title: str, *names: str) -> Any:
        metrics: list[Any] = [wr.SummaryMetric(name) for name in names]
        return wr.BarPlot(title=title, metrics=metrics, groupby_aggfunc="mean", groupby_rangefunc="stddev")

    def scatter(title: str, x: Any, y: str, **options: Any) -> Any:
        return wr.ScatterPlot(title=title, x=x, y=wr.SummaryMetric(y), **options)

    scores = {"final_accuracy": "Accuracy", "forgetting": "Forgetting", "ece": "ECE"}
    return {
        "Results": [
            *(bars(title, name) for name, title in scores.items()),
            bars("Average incremental accuracy", "average_incremental_accuracy"),
            bars("Balanced and top-5 accuracy", "balanced_accuracy", "top5_accuracy"),
            bars("Forward transfer", "forward_transfer"),
            curve("Accuracy over tasks", "task", "test/accuracy"),
            scatter("Accuracy against training time", wr.SummaryMetric("train_seconds"), "final_accuracy"),
            wr.WeavePanelSummaryTable(table_name="sweep_summary"),
        ],
        "Sensitivity": [
            scatter(f"{title} against {axis}", wr.Config(axis), name, log_x=True)
            for axis in ("lambda", "buffer")
            for name, title in scores.items()
        ],
        "Accuracy matrix": [
            curve("Every task", "task", metric_regex="^test/accuracy_task_"),
            *(curve(f"Task {i}", "task", f"test/accuracy_task_{i}") for i in range(1, FIRST_TASKS + 1)),
        ],
        "During training": [
            bars("Anytime accuracy and min-ACC", "anytime_accuracy", "min_accuracy"),
            bars("Stability gap", "stability_gap"),
            curve("Accuracy", "step", "test/step_accuracy"),
            curve("The first task's accuracy", "step", "test/step_accuracy_task_1"),
        ],
        "Loss terms": [
            curve("Total", "step", "loss/total"),
            curve("Cross-entropy", "step", "loss/ce"),
            curve("Every weighted term", "step", metric_regex="^loss/"),
        ],
        "Calibration": [
            curve("Reliability", "reliability/bin", "reliability/accuracy", range_x=(0, 1), range_y=(0, 1)),
            curve("ECE over tasks", "task", "test/ece"),
            curve("NLL over tasks", "task", "test/nll"),
        ],
        "Diagnostics": [
            curve("Gradient norms", "step", metric_regex="^grad_norm/", log_y=True),
            curve("Cosines with cross-entropy's gradient", "step", metric_regex="^grad_cosine/", range_y=(-1, 1)),
            curve("The strategies' own measures", "step", metric_regex="^diagnostic/"),
        ],
    }


def save(entity: str | None, project: str | None, name: str) -> str:
    """Save a new view, which changes none that exists, and return its address."""
    import wandb

    try:
        import wandb_workspaces.workspaces as ws
    except ImportError:
        raise SettingError("The dashboard needs wandb-workspaces: pip install wandb-workspaces.") from None
    if not has_login():
        raise SettingError("The dashboard is saved on W&B's server. Run `wandb login` first.")
    settings = chosen_settings(project, entity)
    if not (entity := settings.get("entity") or wandb.Api(timeout=TIMEOUT).default_entity):
        raise SettingError("Your W&B account has no default team. Name one with --entity.")
    workspace = ws.Workspace(
        entity=entity,
        project=settings["project"],
        name=name,
        sections=[ws.Section(name=title, panels=panels, is_open=True) for title, panels in sections().items()],
        settings=ws.WorkspaceSettings(x_axis="step", max_runs=30),
        runset_settings=ws.RunsetSettings(groupby=[ws.Metric("Group")]),
    )
    return workspace.save().url


def main(argv: list[str]) -> int:
    parser = command_parser("dashboard", "Save a ready W&B workspace.", "wandb.md")
    parser.add_argument("--entity", help="default: WANDB_ENTITY, or else that of your login")
    parser.add_argument("--project", help="default: WANDB_PROJECT, or else cl_sweeps")
    parser.add_argument("--name", default="Continual learning", help="of the new view; default: %(default)s")
    arguments = parser.parse_args(argv)
    import wandb
    from wandb.sdk.lib.service.service_connection import WandbApiFailedError

    try:
        print(f"Dashboard: {save(**vars(arguments))}")
    except (SettingError, ValueError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except (wandb.Error, WandbApiFailedError) as error:
        print(f"Error: W&B did not save the dashboard ({error}). Check --entity and --project.", file=sys.stderr)
        return 1
    return 0
