"""Errors that users read as one message, without a traceback."""

import shutil
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import ParamSpec

P = ParamSpec("P")


class SettingError(Exception):
    """A setting or an input file is wrong. The message names the setting and the remedy."""


class TrainingError(Exception):
    """A run cannot go on: a loss is not finite, or an invariant is broken."""


class Diverged(TrainingError):
    """The run's numbers have blown up. That fails an ordinary run, and makes a search's trial lose."""


def command(main: Callable[P, int]) -> Callable[P, int]:
    """For a command's `main`: a SettingError becomes one line on standard error, and status 2."""

    @wraps(main)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> int:
        try:
            return main(*args, **kwargs)
        except SettingError as error:
            print(f"Error: {error}", file=sys.stderr)
            return 2

    return guarded


def python_command() -> str:
    """For messages, the command that starts this Python: `make` uses a virtual environment without activating it."""
    found = shutil.which("python")
    return "python" if found and Path(found).parent == Path(sys.executable).parent else sys.executable
