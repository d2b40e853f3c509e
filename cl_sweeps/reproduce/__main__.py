"""python -m cl_sweeps.reproduce: run and judge the papers' studies. Exit statuses are those of a sweep."""

import argparse
import signal
import sys
from dataclasses import replace
from pathlib import Path

from rich import box
from rich.table import Table as Grid
from rich.text import Text

from cl_sweeps.config.composer import Composer
from cl_sweeps.config.overrides import key_of, quote_paths
from cl_sweeps.config.presets import make_settings, make_source
from cl_sweeps.config.ranges import is_range
from cl_sweeps.config.request import Request
from cl_sweeps.data.cache import load
from cl_sweeps.data.readers.names import some
from cl_sweeps.errors import SettingError, command
from cl_sweeps.manual import command_parser
from cl_sweeps.report.formats import Table
from cl_sweeps.report.options import Options
from cl_sweeps.report.records import Reader
from cl_sweeps.report.sections import make_sections
from cl_sweeps.report.writing import write_report
from cl_sweeps.reproduce.studies import Study, choose, known_names, last_of_each, rules
from cl_sweeps.reproduce.verdicts import NOT_RUN, judge
from cl_sweeps.sweep.console.progress import Output, duration
from cl_sweeps.sweep.encoding import count_missing
from cl_sweeps.sweep.hardware import Hardware
from cl_sweeps.sweep.launch import process
from cl_sweeps.sweep.sweep import Sweep


class Reproduction:
    def __init__(self, studies: list[Study], scale: str, data: str | None, settings: list[str]) -> None:
        self.studies, self.scale, self.composer, self.console = studies, scale, Composer(), Output()
        self.data = None if data is None or scale == "quick" else Path(data).expanduser()
        if self.data is not None and not self.data.exists():
            raise SettingError(f"--data {data} does not exist. Give the folder that holds the data sets.")
        self.settings = quote_paths([f"store={rules().store}", *settings])
        if any(
            key_of(setting) == "tune" or is_range(self.composer.grammar.parse(setting)) for setting in self.settings
        ):
            raise SettingError(
                "A reproduction keeps its paper's settings. To tune: python -m cl_sweeps study=NAME tune=30"
            )
        self.sweeps = {study.name: sweep for study in studies if (sweep := self.plan(study))}

    def plan(self, study: Study) -> Sweep | None:
        """None if the study's data cannot be had. Any other fault ends the command."""
        settings = [*study.at_scale(self.scale), *self.settings]
        job = self.composer.compose(self.composer.expand([*study.conditions(self.composer)[0], *settings])[0])
        make_settings(job, "fp32")
        if self.data is not None:
            packed = self.data / f"{make_source(job).name}.npz"
            path = quote_paths([f"data.path={packed if packed.is_file() else self.data}"])
            job, settings = self.composer.compose([*path, *job.overrides]), [*path, *settings]
        try:
            load(make_source(job))
        except SettingError as error:
            self.console.print(f"{study.name} is not run: {str(error).replace('data.path', '--data')}")
            return None
        return Sweep(Request(self.composer, [f"study={study.name}", *last_of_each(settings)], multirun=True))

    def state_cost(self) -> None:
        """From a few timed steps of each kind of run. Studies can share runs, which are counted once."""
        counted: set[str] = set()
        total, all_timed = 0.0, True
        for name, sweep in self.sweeps.items():
            sweep.launcher.leave_busy_cores()  # as the runs will. Threads that fight for a core would time far too slow
            todo = [
                sweep.with_threads(job)
                for job, run in zip(sweep.jobs, sweep.runs, strict=True)
                if (sweep.options.force or not run.finished) and job.name not in counted
            ]
            counted |= {job.name for job in todo}
            cost = ""
            if todo:
                sweep.launcher.check(todo)
                seconds = sweep.launcher.estimate(todo)
                total += (wall := sum(seconds.values()) / min(sweep.launcher.workers, len(todo)))
                cost = f", about {duration(wall)}" if len(seconds) == len(todo) else ", with no estimate for some"
                all_timed &= len(seconds) == len(todo)
                if any(job.encoder for job in todo):
                    cost += f", apart from closed-form fits and from encoding {count_missing(todo):,} images"
            self.console.print(f"{name}: {len(sweep.jobs)} runs, {len(todo)} to train{cost}.")
        estimate = duration(total) if all_timed else "not known"  # as for a cluster's GPUs
        self.console.print(f"Estimated time: {estimate}. If it is stopped, the same command resumes it.")

    def run(self) -> bool:
        if not self.sweeps:
            raise SettingError("None of the data sets can be had. Give --data, or use --scale quick, which needs none.")
        self.state_cost()
        first = next(iter(self.sweeps.values()))
        if first.options.dry_run:
            return True
        finished = True
        for name, sweep in self.sweeps.items():
            self.console.print(f"\nStudy {name}")
            finished &= sweep.run()
        sections = make_sections(Reader(first.store).records, Options())
        tables = [judge(study, self.scale, sections, self.composer) for study in self.studies]
        for table in tables:
            self.show(table)
        if first.options.report is not False:
            self.console.print(f"\nReport: {write_report(first.store.root, Options(), tables)}")
        return finished

    def show(self, table: Table) -> None:
        """Rows that were not run are counted in one line. The report's table has them."""
        rows = [row for row in table.rows if row["verdict"] != NOT_RUN]
        absent = f"Not run: {len(table.rows) - len(rows)} of its {len(table.rows)} conditions."
        self.console.print(f"\n{table.title}")
        if rows:
            self.show_rows(replace(table, rows=rows))
        if len(rows) < len(table.rows):
            self.console.print(absent)

    def show_rows(self, table: Table) -> None:
        grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False)
        for name, numeric in table.columns.items():
            grid.add_column(name, justify="right" if numeric else "left", overflow="fold")
        for line in table.lines()[1:]:
            grid.add_row(*map(Text, line))
        self.console.print(grid, soft_wrap=False)
        self.console.print(table.caption)


def default_scale(studies: list[Study]) -> str:
    cheap = all(study.own_rules.full_on_cpu for study in studies)
    return "full" if cheap or Hardware(None).resolve("auto") != "cpu" else "quick"


def parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "reproduce", "Run and judge the papers' studies.", "tutorials/reproduce.md", "reproduction.md"
    )
    parser.add_argument("--study", help=f"one or more of {', '.join(known_names())}; default: all")
    parser.add_argument("--data", help="a folder that holds the data sets; default: download them")
    parser.add_argument(
        "--scale",
        choices=["", *rules().scales],
        metavar="|".join(rules().scales),
        help="default: full with a GPU or for --study der, else quick",
    )
    parser.add_argument("settings", nargs="*", help="laid over every study, as in workers=4 dry_run=true")
    return parser


@command
def main(argv: list[str]) -> int:
    arguments = parser().parse_intermixed_args(argv)  # make passes an unset variable as empty text
    try:
        studies = choose(arguments.study or None)
        scale = arguments.scale or default_scale(studies)
        note = "" if scale == "full" else " Only --scale full earns a verdict."
        if scale == "quick" and not arguments.study and (skipped := [one for one in studies if one.has_encoder]):
            studies = [study for study in studies if not study.has_encoder]
            note += f" Left out unless named, since it downloads a model: {some(one.name for one in skipped)}."
        if arguments.data and scale == "quick":
            note += " --data is not used at this scale; --scale small uses it."
        print(f"Studies: {', '.join(study.name for study in studies)}. Scale: {scale}.{note}", flush=True)
        return 0 if Reproduction(studies, scale, arguments.data or None, arguments.settings).run() else 1
    except OSError as error:
        raise SettingError(str(error)) from None
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    process.claim()
    sys.exit(main(sys.argv[1:]))
