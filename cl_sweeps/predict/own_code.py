"""A stored model is rebuilt by the user's own files as they are on disk now."""

import logging
import sys
from pathlib import Path

from cl_sweeps.errors import SettingError
from cl_sweeps.parts import import_first_from, shipped
from cl_sweeps.settings import Settings
from cl_sweeps.store.code import CodeReader, part_names
from cl_sweeps.store.layout import Run
from cl_sweeps.store.sources import find_module, is_library

log = logging.getLogger(__name__)

_imported: dict[str, tuple[Path, str]] = {}  # each module's file and source, when a model was last loaded with it


def make_importable(settings: Settings, places: list[Path]) -> CodeReader:
    """An earlier import may be of an earlier text, in which the weights would mean something else. It is dropped."""
    folders = [str(place) for place in places if place.is_dir()]
    reader = CodeReader(folders)
    own: dict[str, tuple[Path, str]] = {}
    for name in part_names(settings.plain() | {"callbacks": {}}):
        if name not in shipped() and find_module(name.rpartition(".")[0], folders) is None:
            raise SettingError(f"This run was trained with {name}, which was not found. Give its folder as config_dir.")
        own |= {module: (path, reader.read(path)) for path, module in reader.own_files(name).items()}
    own = {module: found for module, found in own.items() if not is_library(found[0])}
    if own:
        import_first_from(folders)
    if any(_imported.get(module) != found for module, found in own.items()):
        for module in own:
            sys.modules.pop(module, None)
    _imported.update(own)
    return reader


def warn_of_edits(run: Run, parts: list[str], reader: CodeReader) -> None:
    """The edit may be harmless, so the model still loads. A later release's revisions load earlier weights rightly."""
    planned = run.peek("run")
    if planned.get("format", 1) == 1:  # it has one digest for all of its code
        return
    for part in parts:
        then, now = planned["code"].get(part), reader.version(part)[part]
        if then != now and (isinstance(then, str) or isinstance(now, str)):
            log.warning("%s has been edited since %s was trained, so its model may predict otherwise.", part, run.name)
