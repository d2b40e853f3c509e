"""Finished runs to tables, statistics, figures and one page. Nothing here imports torch."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cl_sweeps.errors import python_command
from cl_sweeps.report.printed import CONCLUSION, print_conclusion

if TYPE_CHECKING:
    from cl_sweeps.store.layout import Store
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
    """Write the report of a store, and return the path of its page.

    `baseline` and `only` pick conditions by the words of their labels, as in "er buffer=200". `validation` reports
    validation scores, and no test score. `older` also uses runs of other versions of the code. Each of those four
    gives a report of its own, beside the main one. `sample` gives sample deviations in place of population ones.
    """
    from cl_sweeps.report.options import Options
    from cl_sweeps.report.writing import write_report

    return write_report(store_root, Options(baseline, only or None, sample, validation, older))


def up_to_date_page(store: "Store") -> Path:
    """The page of the main report, which is written only if it is missing, broken or stale."""
    from cl_sweeps.report.folder import PAGE, is_up_to_date
    from cl_sweeps.report.options import Options

    folder = store.root / Options().folder
    return folder / PAGE if is_up_to_date(folder, store) and (folder / CONCLUSION).exists() else write(store.root)


def is_wanted(sweep: "Sweep") -> bool:
    asked = sweep.options.report
    return (sweep.multirun or len(sweep.runs) > 1) if asked is None else asked


def before_sweep(sweep: "Sweep") -> None:
    """Matplotlib and SciPy take a third of a small report's time to import, which the sweep may have to spare."""
    if is_wanted(sweep):
        sweep.later_imports.append("cl_sweeps.report.writing")


def after_sweep(sweep: "Sweep") -> None:
    """Build the report if the `report` setting asks for it, and print its conclusion, or else how to build it."""
    if sweep.options.dry_run or not any(run.finished for run in sweep.runs):
        return
    if is_wanted(sweep):
        try:
            page = write(sweep.store.root) if sweep.options.report else up_to_date_page(sweep.store)
            print_conclusion(page.parent, {job.condition for job in sweep.jobs})
            print(f"Report: {page}")
            return
        except Exception as error:
            print(f"The results are saved, but their report failed: {type(error).__name__}: {error}", file=sys.stderr)
    print(f"For a report: {shlex.join([python_command(), '-m', 'cl_sweeps.report', str(sweep.store.root)])}")
