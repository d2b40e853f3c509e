"""A report's folder, and its manifest: which files the report wrote, and what it was made from."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from cl_sweeps import __version__
from cl_sweeps.errors import SettingError
from cl_sweeps.files import atomic, write_json
from cl_sweeps.report.choices import CHOICES
from cl_sweeps.store.job import digest
from cl_sweeps.store.layout import FORMAT, Store, read_versioned
from cl_sweeps.store.searches import search_files
from cl_sweeps.store.versions import PresentCode, Stored

MANIFEST = "files.json"
PAGE = "index.html"
SIGNATURE = b"Made by cl_sweeps"  # in the page's footer


def runs_state(store: Store) -> str:
    """A digest that changes when a run is planned, finished, failed, replaced or removed.

    So it does with a search, and with the user's choices for the paper's table. It reads no file.
    """
    states: list[Any] = [__version__]
    for run in store.runs():
        try:
            result = (run.folder / "result.json").stat()
            states.append([run.name, result.st_size, result.st_mtime_ns])
        except FileNotFoundError:
            states.append([run.name, run.has("failure")])
    for path in (*search_files(store), store.root / CHOICES):
        with suppress(FileNotFoundError):
            found = path.stat()
            states.append([path.name, found.st_size, found.st_mtime_ns])
    return digest(states)


def code_state(runs: Iterable[Stored], present: PresentCode) -> list[dict[str, Any]]:
    """For one run of each version of the code, which of its parts have changed since."""
    examples = {digest(content["code"]): (run, content) for run, content in runs}
    return [
        {
            "run": run.name,
            "condition": content["condition"],
            "code": content["code"],
            "changed": present.changed(run, content),
        }
        for run, content in examples.values()
    ]


def is_up_to_date(folder: Path, store: Store) -> bool:
    """Whether the report is whole, and no run, search or code has changed since it was made."""
    present = PresentCode()
    try:
        manifest = read_versioned(folder / MANIFEST)
        return (
            manifest["runs"] == runs_state(store)
            and all((folder / name).stat().st_size == size for name, size in manifest["sizes"].items())
            and all(present.changed(store.run(one["run"]), one) == one["changed"] for one in manifest["code"])
        )
    except (OSError, SettingError, KeyError, TypeError):
        return False


def earlier_files(folder: Path, names: Iterable[str]) -> set[str]:
    """What earlier reports wrote. If their manifest is lost or damaged, the files of these names stand in."""
    with suppress(OSError, SettingError, KeyError, TypeError):
        return set(read_versioned(folder / MANIFEST)["files"])
    page = folder / PAGE
    was_a_report = (folder / MANIFEST).exists() or (page.exists() and SIGNATURE in page.read_bytes())
    return set(names) if was_a_report else set()


def replace_files(folder: Path, files: dict[str, bytes], made_from: dict[str, Any]) -> None:
    """Of what is in the folder already, touch only what an earlier report wrote."""
    folder.mkdir(exist_ok=True)
    with FileLock(folder / ".lock"):
        earlier = earlier_files(folder, files)
        if foreign := [name for name in files if name not in earlier and (folder / name).exists()]:
            raise SettingError(f"{folder / foreign[0]} was not written by a report, and would be replaced. Move it.")
        # Until the last line the manifest claims the files, but does not call the report whole.
        write_json(folder / MANIFEST, {"format": FORMAT, "files": sorted({*earlier, *files})})
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            with atomic(folder / name) as file:
                file.write(content)
        outdated = earlier - files.keys()
        for path in list(folder.glob("*/*")):
            if path.relative_to(folder).as_posix().removesuffix(".part") in outdated:
                path.unlink()
                with suppress(OSError):  # if it is not empty yet
                    path.parent.rmdir()
        sizes = {name: len(content) for name, content in files.items()}
        write_json(folder / MANIFEST, {"format": FORMAT, "files": sorted(files), "sizes": sizes, **made_from})
