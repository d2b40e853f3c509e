"""The command line. Exit status: 0 all runs finished, 1 some did not, 2 bad input, 128 + N ended by signal N."""

import argparse

from cl_sweeps import __version__
from cl_sweeps.config.composer import Composer
from cl_sweeps.config.loaded import hydra_errors
from cl_sweeps.config.overrides import quote_paths
from cl_sweeps.errors import SettingError, command

INTERRUPTED, PIPE_CLOSED = 130, 141  # 128 + SIGINT and SIGPIPE
INFORMATION = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]


def parser() -> argparse.ArgumentParser:
    """Hydra's flags. Its own parser fails under Python 3.14."""
    flags = argparse.ArgumentParser("python -m cl_sweeps", add_help=False)
    add = flags.add_argument
    add("overrides", nargs="*", help="settings, as name=value")
    add("--help", "-h", action="store_true", help="the main settings")
    add("--hydra-help", action="store_true", help="Hydra's help")
    add("--version", action="version", version=f"cl_sweeps {__version__}")
    mode = flags.add_mutually_exclusive_group().add_argument
    mode("--multirun", "-m", action="store_true", help="sweep over comma-separated values")
    mode("--run", "-r", action="store_true", help="train one run, which is the default")
    add("--config-dir", "-cd", action="append", default=[], help="a folder of your own YAML and Python files")
    add("--cfg", "-c", choices=["job", "hydra", "all"], help="print the settings, and train nothing")
    add("--resolve", action="store_true", help="with --cfg, fill in references to other settings")
    add("--package", "-p", help="with --cfg, print this section alone")
    add("--info", "-i", const="all", nargs="?", choices=INFORMATION, help="print what Hydra knows")
    add("--shell-completion", "-sc", action="store_true", help="with install=bash, print the script for tab completion")
    add(
        "--config-path",
        "-cp",
        "--config-name",
        "-cn",
        "--experimental-rerun",
        dest="other_main",
        help=argparse.SUPPRESS,
    )
    return flags


@command
def main(argv: list[str]) -> int:
    arguments = parser().parse_intermixed_args(argv)
    arguments.overrides = quote_paths(arguments.overrides)
    if arguments.other_main:
        raise SettingError("The main configuration is fixed. Add your own files with --config-dir.")
    if (arguments.package or arguments.resolve) and not (arguments.cfg or arguments.help):
        raise SettingError("--package and --resolve go with --cfg job.")
    if len(set(arguments.config_dir)) > 1:
        raise SettingError("--config-dir takes one folder. Put all your files in it.")
    try:
        if arguments.shell_completion:
            from cl_sweeps.config.completion import shell_completion

            print(shell_completion(arguments.overrides, parser()))
            return 0
        composer = Composer(*arguments.config_dir[:1])
        if show_information(composer, arguments):
            return 0
        from cl_sweeps import report
        from cl_sweeps.config.request import Request
        from cl_sweeps.tuning import sweep_for

        sweep = sweep_for(Request(composer, arguments.overrides, multirun=arguments.multirun))
        report.before_sweep(sweep)
        finished = sweep.run()
        report.after_sweep(sweep)
        return 0 if finished else 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # Hydra prints its information itself
        return PIPE_CLOSED


def show_information(composer: Composer, arguments: argparse.Namespace) -> bool:
    """The flags that print something and train nothing."""
    with hydra_errors():
        if arguments.help:
            composer.hydra.app_help("config", parser(), arguments)
        elif arguments.hydra_help:
            composer.hydra.hydra_help("config", parser(), arguments)
        elif arguments.cfg == "job":
            from cl_sweeps.sweep.preview import preview

            print(preview(composer, arguments.overrides, arguments.package), end="")
        elif arguments.cfg:
            package = arguments.package or ("hydra" if arguments.cfg == "hydra" else None)  # it may refer to the rest
            composer.hydra.show_cfg("config", composer.one_job(arguments.overrides), "all", package, arguments.resolve)
        elif arguments.info:
            composer.hydra.show_info(arguments.info, "config", composer.one_job(arguments.overrides))
        else:
            return False
    return True
