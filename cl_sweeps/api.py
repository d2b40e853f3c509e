"""Sweeps from Python: the command line's settings as strings, and the results back as dictionaries."""

from pathlib import Path
from typing import Any

from cl_sweeps.sweep.composer import Composer, quote_paths
from cl_sweeps.sweep.sweep import Sweep


def run(*settings: str, config_dir: str | Path | None = None) -> list[dict[str, Any]]:
    """Run a sweep, as in `run("method=icf", "seed=1,2,3")`, and return each run's `result.json` in order.

    Raises SettingError for bad input, and RuntimeError if a run does not finish.
    """
    sweep = Sweep(Composer(config_dir), quote_paths(list(settings)), multirun=True)
    if not sweep.run():
        unfinished = [run for run in sweep.runs if not run.finished]
        raise RuntimeError("; ".join(f"{run.name}: {run.failure() or 'not finished'}" for run in unfinished))
    return [run.result() for run in sweep.runs if run.finished]
