"""The command line. Exit status: 0 all runs finished, 1 some did not, 2 bad input, 128 + N ended by signal N."""

import argparse
import signal
from unittest.mock import patch

from hydra._internal.utils import get_args_parser

from cl_sweeps import report
from cl_sweeps.config.composer import GROUPS, Composer, hydra_errors, quote_paths
from cl_sweeps.errors import SettingError, command


def parser() -> argparse.ArgumentParser:
    # Python 3.14 checks each help text, and one of Hydra 1.3's is a lazy object that fails the check.
    with patch.object(argparse.ArgumentParser, "_check_help", lambda *_: None, create=True):
        return get_args_parser()


@command
def main(argv: list[str]) -> int:
    arguments = parser().parse_intermixed_args(argv)
    arguments.overrides = quote_paths(arguments.overrides)
    try:
        composer = Composer(arguments.config_dir)
        if show_information(composer, arguments):
            return 0
        from cl_sweeps.sweep.sweep import Sweep

        sweep = Sweep(composer, arguments.overrides, multirun=arguments.multirun)
        finished = sweep.run()
        report.after_sweep(sweep, multirun=arguments.multirun)
        return 0 if finished else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # Hydra prints its information itself
        return 128 + signal.SIGPIPE


def show_information(composer: Composer, arguments: argparse.Namespace) -> bool:
    """Hydra's own informational flags."""
    if arguments.config_path or arguments.config_name or arguments.experimental_rerun:
        raise SettingError("The main configuration is fixed. Add your own files with --config-dir.")
    with hydra_errors():
        if arguments.help:
            with patch.object(composer.hydra, "list_all_config_groups", lambda: GROUPS):  # not the internal ones
                composer.hydra.app_help("config", parser(), arguments)
        elif arguments.hydra_help:
            composer.hydra.hydra_help("config", parser(), arguments)
        elif arguments.cfg:
            composer.hydra.show_cfg("config", arguments.overrides, arguments.cfg, arguments.package, arguments.resolve)
        elif arguments.info:
            composer.hydra.show_info(arguments.info, "config", arguments.overrides)
        elif arguments.shell_completion:
            composer.hydra.shell_completion("config", arguments.overrides)
        else:
            return False
    return True
