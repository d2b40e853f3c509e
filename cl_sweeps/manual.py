"""Where the manual is, for `--help`. A wheel has it inside the package, and a checkout beside it."""

import argparse

from cl_sweeps.parts import SHIPPED

MANUAL = SHIPPED / "docs"


class Layout(argparse.HelpFormatter):
    """A line that starts with a space is not wrapped, so that a path can be copied."""

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        fill = super()._fill_text
        return "\n".join(line if line.startswith(" ") else fill(line, width, indent) for line in text.splitlines())


def command_parser(module: str, description: str, *pages: str) -> argparse.ArgumentParser:
    """The parser of `python -m cl_sweeps.<module>`, whose help ends with these pages of the manual."""
    epilog = "\n".join(["in the manual:", *(f"  {MANUAL / page}" for page in pages)])
    return argparse.ArgumentParser(
        f"python -m cl_sweeps.{module}", description=description, epilog=epilog, formatter_class=Layout
    )
