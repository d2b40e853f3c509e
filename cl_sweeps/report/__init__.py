"""Finished runs to tables, statistics, figures and one page. Nothing here imports torch."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cl_sweeps.errors import python_command

if TYPE_CHECKING:
    from cl_sweeps.sweep.sweep import Sweep


def write(
    store_root: str | Path,
    *,
    baseline: str | None = None,
    only: str | None = None,
    sample: bool = False,
    validation: bool = False,
    older: bool = False,
) -> Path:
    """Write the report of a store into its `report` folder, and return the path of its page.

    `baseline` and `only` pick conditions by the words of their labels, as in "er buffer=200". `sample` gives sample
    deviations in place of population ones. `validation` reports validation scores, and no test score.
    """
    from cl_sweeps.report.page import write_report
    from cl_sweeps.report.tables import Options

    return write_report(store_root, Options(baseline, only, sample, validation, older))


def after_sweep(sweep: "Sweep", *, multirun: bool) -> None:
    """Build the report if the `report` setting asks for it, and say where it is or how to build it."""
    if sweep.options.dry_run or not any(run.finished for run in sweep.runs):
        return
    wanted = sweep.options.report
    if wanted is None:
        wanted = bool(sweep.trained) and (multirun or len(sweep.runs) > 1)
    if wanted:
        try:
            print(f"Report: {write(sweep.store.root)}")
            return
        except Exception as error:
            print(f"The results are saved, but their report failed: {type(error).__name__}: {error}", file=sys.stderr)
    print(f"For a report: {shlex.join([python_command(), '-m', 'cl_sweeps.report', str(sweep.store.root)])}")
