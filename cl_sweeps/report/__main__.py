"""python -m cl_sweeps.report [STORE]"""

import argparse
import sys

from cl_sweeps.errors import command
from cl_sweeps.manual import command_parser
from cl_sweeps.report import write
from cl_sweeps.report.printed import print_conclusion
from cl_sweeps.sweep.launch import process


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--baseline", metavar="WORDS", help="compare every condition with this one: 'er buffer=200'")
    parser.add_argument("--only", metavar="WORDS", help="keep only these conditions: 'er,ider buffer=200'")
    parser.add_argument("--sample", action="store_true", help="give sample deviations, not population ones")
    parser.add_argument("--validation", action="store_true", help="give validation scores, and no test score")
    parser.add_argument("--older", action="store_true", help="also use runs of other versions of the code")


@command
def main(argv: list[str]) -> int:
    description = (
        "Write a store's report to STORE/report. With --only, --baseline, --validation or --older it goes to a "
        "folder of its own, such as STORE/report-only-er,ider."
    )
    parser = command_parser("report", description, "reports.md")
    parser.add_argument("store", nargs="?", default="multirun", metavar="STORE", help="default: %(default)s")
    add_options(parser)
    options = vars(parser.parse_args(argv))
    page = write(options.pop("store"), **options)
    print_conclusion(page.parent)
    print(f"Report: {page}")
    return 0


if __name__ == "__main__":
    process.exit_quickly(main(sys.argv[1:]))
