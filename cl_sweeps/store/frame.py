"""A store's runs as rows."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cl_sweeps.settings import as_typed
from cl_sweeps.store.job import digest
from cl_sweeps.store.labels import labels
from cl_sweeps.store.layout import Store
from cl_sweeps.store.result import accuracy_by_class, numbers
from cl_sweeps.store.searches import stored_searches
from cl_sweeps.store.summary import scored_result
from cl_sweeps.store.versions import PresentCode, Stored, select

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class Place(NamedTuple):
    """Runs can be compared only within one of these."""

    benchmark: str
    scale: str
    data: str  # a digest
    scenario: str
    continued: bool
    encoder: str  # a digest of its weights and preprocessing; empty for runs on pixels


def place(content: Mapping[str, Any]) -> Place:
    settings, card = content["settings"], content.get("encoder")
    return Place(
        settings["benchmark"],
        settings["scale"],
        content["data"],
        settings["stream"].get("scenario", "classes"),
        settings.get("start_from") is not None,
        digest(card | {"name": None}) if card else "",
    )


def of_other_code(runs: list[Stored]) -> dict[str, str]:
    """The runs that a report leaves out, by name, each with the reason."""
    groups, present = defaultdict(list), PresentCode()
    for run, content in runs:
        groups[place(content)].append((run, content))
    return {name: reason for group in groups.values() for name, reason in select(group, present).apart.items()}


def results(store: str | Path = "multirun", *, older: bool = False) -> "pd.DataFrame":
    """One row for each finished run, with its scores and its settings under their typed names.

    Runs of another version of the code are left out, as in a report, unless `older` is set.
    """
    import pandas as pd

    runs: list[Stored] = [(run, scored_result(run)) for run in Store(store).existing_runs() if run.finished]
    apart = of_other_code(runs)
    if apart and not older:
        log.warning("%d runs of other code are left out. Pass older=True to have them.", len(apart))
        runs = [(run, result) for run, result in runs if run.name not in apart]
    names = labels([result for _, result in runs], stored_searches(Store(store)))
    rows = []
    for run, result in runs:
        settings = {name.removesuffix("._target_"): value for name, value in as_typed(result["settings"]).items()}
        rows.append(
            {
                "label": names[result["condition"]],
                **{name: settings[name] for name in ("method", "addon", "lambda", "buffer", "seed")},
                **dict.fromkeys(("final_accuracy", "task_il_accuracy", "forgetting", "backward_transfer")),
                **numbers(result),
                "class_accuracies": accuracy_by_class(result) or None,
                **settings,
                **{name: result[name] for name in ("steps", "condition", "data", "finished_at")},
                "older": run.name in apart,
                "name": run.name,
                "folder": str(run.folder),
            }
        )
    return pd.DataFrame(rows)
