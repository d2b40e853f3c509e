"""The winners as a study file, which trains them again without a search."""

import time
from typing import Any

import yaml

from cl_sweeps.config.overrides import PATHS, Grammar, key_of, quote_paths
from cl_sweeps.config.space import Space
from cl_sweeps.files import atomic
from cl_sweeps.settings import Execution, SweepOptions, flatten
from cl_sweeps.store.layout import Store
from cl_sweeps.store.searches import searches_lock
from cl_sweeps.tuning.search import Search

FILE = "winners.yaml"
HEADER = "# The winners of tuning. To train them again: python -m cl_sweeps study=winners.yaml\n"
LEFT_OUT = (*SweepOptions.model_fields, *Execution.model_fields, "study", "inputs")  # they decide no result


def study_text(winners: list[tuple[Search, list[int]]]) -> str:
    """Each search comes with its final seeds. A preset's values are spelt out, so that they hold on any benchmark."""
    lines = [HEADER, "grids:\n"]
    for search, seeds in winners:
        record, grid = search.record, grid_of(search.space, search.chosen or search.space.preset) | {"seed": seeds}
        names = f"{', '.join(record.space)}: the best of {len(record.trials)} trials"
        lines.append(f"# {names if record.space else 'nothing to tune'}\n")
        lines.append(yaml.safe_dump([grid], sort_keys=False, allow_unicode=True, default_flow_style=None, width=2**20))
    return "".join(lines)


def grid_of(space: Space, values: dict[str, Any]) -> dict[str, Any]:
    composer = space.job.composer
    usual, from_files = (dict(flatten(one.written)) for one in (composer.load([]), composer.files_alone(space.fixed)))
    grid: dict[str, Any] = {group: space.job.choices[group] for group in ("method", "benchmark")}
    for override in space.overrides(values):
        if key_of(override).split(".")[0] not in LEFT_OUT:
            grid[override.partition("=")[0]] = as_value(override, composer.grammar)
    if "lambda" in grid and not space.has_addon and from_files["lambda"] is None:
        weight = grid.pop("lambda")  # under that name, an add-on that is typed later would take it
        grid |= {"method.lambda": weight} if space.values["lambda"] is not None else {}
    # What an experiment's file says of the sweep, and of validation, was for the search.
    for name, value in usual.items():
        if name.split(".")[0] in (*SweepOptions.model_fields, "validation") and from_files[name] != value:
            grid[name] = value
    return grid


def as_value(override: str, grammar: Grammar) -> Any:
    """In a grid, text is read as if typed. So only what reads the same without it leaves Hydra's grammar."""
    key, _, text = override.partition("=")
    value = grammar.parse(override).value()
    if isinstance(value, int | float | None) or (key in PATHS and quote_paths([f"{key}={value}"]) == [override]):
        return value
    return text


def write_winners(store: Store, text: str) -> None:
    """An earlier file of other content, which may have been edited, moves to superseded/."""
    path, content = store.root / FILE, text.encode()
    if path.exists() and path.read_bytes() == content:
        return
    with searches_lock(store):
        if path.exists():
            (store.root / "superseded").mkdir(exist_ok=True)
            path.rename(store.root / "superseded" / f"winners-{time.time_ns()}.yaml")
        with atomic(path) as file:
            file.write(content)
