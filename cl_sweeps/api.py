"""Sweeps from Python: the command line's settings as strings, and the results back as dictionaries."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from joblib.externals.loky import get_reusable_executor

from cl_sweeps.config.composer import Composer
from cl_sweeps.config.loaded import hydra_errors
from cl_sweeps.config.overrides import key_of, quote_paths
from cl_sweeps.config.request import Request
from cl_sweeps.errors import SettingError
from cl_sweeps.notebook.constants import refuse_changed_constants
from cl_sweeps.store.code import CodeReader
from cl_sweeps.store.layout import Store
from cl_sweeps.store.sources import is_library
from cl_sweeps.sweep.launch import worker
from cl_sweeps.sweep.sweep import Sweep
from cl_sweeps.tuning import sweep_for

_given_to_workers: dict[str, tuple[Path, str]] = {}  # each of the user's modules: its file and its source


def run(*settings: str, addon: type | None = None, config_dir: str | Path | None = None) -> list[dict[str, Any]]:
    """Run a sweep, as in `run("method=icf", "seed=1,2,3")`, and return each run's `result.json` with its `folder`.

    `addon` is a Strategy class to put on each method. Raises SettingError for bad input, and RuntimeError if a run
    does not finish.
    """
    if wrong := [setting for setting in settings if not isinstance(setting, str)]:
        raise SettingError(f'{wrong[0]!r} is not a setting. Write strings such as "seed=1,2", and addon=MyStrategy.')
    composer, overrides = Composer(config_dir), quote_paths(list(settings))
    if addon is not None:
        from cl_sweeps.notebook.class_addon import install

        shared = [
            item
            for item in overrides
            if key_of(item) in ("store", "experiment") and not composer.grammar.parse(item).is_sweep_override()
        ]
        with hydra_errors():
            store = Store(str(composer.load(shared).tree.store))
        composer = Composer(config_dir, generated=[install(addon, store.root)])
        if not study_has_addon(addon.__name__, composer, overrides):
            overrides = with_addon(addon.__name__, overrides)
    sweep = sweep_for(Request(composer, overrides, multirun=True))
    with current_code(sweep):
        finished = sweep.run()
    if not finished:
        raise RuntimeError("; ".join(sweep.shortfalls()))
    return [run.result() | {"folder": str(run.folder)} for run in sweep.runs if run.finished]


def study_has_addon(name: str, composer: Composer, overrides: list[str]) -> bool:
    """Whether a study, such as that of a search's winners, says itself which runs get this add-on."""
    keys = set(map(key_of, overrides))
    if "study" in keys and "addon" not in keys:
        with suppress(SettingError):  # the settings may need the add-on. Other faults are met again
            return any(job.choices["addon"] == name for job in Request(composer, overrides, multirun=True).jobs)
    return False


def with_addon(name: str, overrides: list[str]) -> list[str]:
    """Add-ons that are named in the settings are swept beside it: "addon=none" gives the base methods too."""
    named = [item.partition("=")[2] for item in overrides if key_of(item) == "addon"]
    choices = dict.fromkeys([*(named[-1].split(",") if named else []), name])
    return [*(item for item in overrides if key_of(item) != "addon"), f"addon={','.join(choices)}"]


@contextmanager
def current_code(sweep: Sweep) -> Iterator[None]:
    """Runs are named by the user's files as they are now, so train with those and not with an earlier import."""
    reader = CodeReader()
    names = {name for job in sweep.jobs for name in reader.names(job.settings)}
    own = {
        module: (path, reader.read(path))
        for name in names
        for path, module in reader.own_files(name).items()
        if not is_library(path)
    }
    for module, (path, source) in own.items():
        refuse_changed_constants(sys.modules.get(module), path, source)
    if any(_given_to_workers.get(name, now) != now for name, now in own.items()):
        get_reusable_executor().shutdown()
    _given_to_workers.update(own)
    worker.imported_code.forget(path for path, _ in own.values())
    callers = {name: sys.modules.pop(name) for name in own if name in sys.modules}
    try:
        yield
    finally:
        for name in own:
            sys.modules.pop(name, None)
        sys.modules.update(callers)
