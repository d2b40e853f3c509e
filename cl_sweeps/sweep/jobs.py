"""The jobs of a command: validated, named by what affects their results, and without repeats."""

import base64
import hashlib
import json
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from cl_sweeps.data.cache import load
from cl_sweeps.data.images import Dataset
from cl_sweeps.data.scenario import make_scenario
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Execution, Settings, Source, Stream, SweepOptions, validated
from cl_sweeps.sweep.code import CodeReader, targets
from cl_sweeps.sweep.composer import GROUPS, Composed, Composer, key_of, plain
from cl_sweeps.sweep.hardware import Hardware
from cl_sweeps.sweep.presets import make_settings, make_source


@dataclass(frozen=True)
class Job:
    settings: Settings
    source: Source
    execution: Execution
    data: str  # digest of the images and labels
    code: str  # digest of the code that trains it
    overrides: list[str]

    @cached_property
    def condition(self) -> str:
        """Shared by runs that differ only in their seed."""
        settings = canonical(self.settings.plain() | {"seed": None})
        content = [settings, list(self.settings.strategies), self.data, self.code]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]

    @cached_property
    def kind(self) -> str:
        """Shared by jobs that build the same modules and take the same steps: only weights, rates and seeds differ."""
        settings = self.settings
        strategies = {
            name: {
                key: bool(value) if isinstance(value, float) or value == settings.weight else value
                for key, value in spec.items()
            }
            for name, spec in settings.strategies.items()
        }
        rest = settings.model_dump(exclude={"seed", "weight", "lr", "strategies"})
        return repr((rest, strategies, self.data))

    @cached_property
    def name(self) -> str:
        settings = self.settings
        method = settings.method if settings.addon == "none" else f"{settings.method}_{settings.addon}"
        return re.sub(
            r"[^\w-]", "_", f"{method}-{settings.benchmark}-{self.condition}-seed{settings.seed}", flags=re.ASCII
        )

    def plain(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "condition": self.condition,
            "settings": self.settings.plain(),
            "source": self.source.model_dump(),
            "execution": self.execution.model_dump(),
            "data": self.data,
            "code": self.code,
            "overrides": self.overrides,
        }

    def encode(self) -> str:
        """The whole job as the value of one override, which is all that Hydra's launchers pass on."""
        return base64.b64encode(json.dumps(self.plain()).encode()).decode()

    @classmethod
    def decode(cls, text: str) -> "Job":
        return cls.from_plain(json.loads(base64.b64decode(text)))

    @classmethod
    def from_plain(cls, content: dict[str, Any]) -> "Job":
        models = Settings(**content["settings"]), Source(**content["source"]), Execution(**content["execution"])
        return cls(*models, content["data"], content["code"], content["overrides"])


def canonical(value: Any) -> Any:
    """One spelling for each number: 1.0 is 1, and -0.0 is 0."""
    if isinstance(value, dict):
        return {str(name): canonical(item) for name, item in value.items()}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def shared_overrides(composer: Composer, overrides: list[str], *, multirun: bool) -> list[str]:
    """The overrides that all jobs share. Settings of the sweep itself must be among them."""
    swept = [override for override in overrides if composer.parse(override).is_sweep_override()]
    for key in map(key_of, overrides):
        if key.startswith(("hydra.sweep.", "hydra.run.")):
            raise SettingError(f"{key} cannot be changed. Choose the results folder with store=.")
    for override in swept:
        if re.split(r"[./]", key_of(override))[0] in (*SweepOptions.model_fields, "hydra", "study"):
            raise SettingError(f"{override}: {key_of(override)} holds for the whole sweep, so give it one value.")
        if not multirun:
            raise SettingError(f"{override} lists several values. Add -m to sweep over them.")
    parts = tuple(f"{name}." for name in (*GROUPS, "strategies") if name != "study")  # they differ from job to job
    return [override for override in overrides if override not in swept and not key_of(override).startswith(parts)]


def compose_jobs(composer: Composer, overrides: list[str], master: Any) -> list[Composed]:
    """The product of the overrides; for a study, of each of its grids with the overrides laid over it."""
    typed = [override for override in overrides if not key_of(override).startswith("hydra")]
    params = [f"{key}={values}" for key, values in (master.hydra.sweeper.get("params") or {}).items()]
    grids = [[f"{key}={values}" for key, values in grid.items()] for grid in plain(master.study.grids)] or [[]]
    composed = [composer.compose(job) for grid in grids for job in composer.expand([*grid, *params, *typed])]
    if not composed:
        raise SettingError("This sweep has no jobs: one of its ranges is empty.")
    applied = {key_of(override) for job in composed for override in job.overrides}
    if nowhere := [override for job in composed for override in job.unused if key_of(override) not in applied]:
        raise SettingError(f"{nowhere[0]}: no method in this sweep has that strategy. See its settings with --cfg job.")
    return composed


class JobList:
    def __init__(self, composed: list[Composed], hardware: Hardware) -> None:
        self.datasets: dict[str, Dataset] = {}
        self.ignored: defaultdict[str, dict[str, None]] = defaultdict(dict)  # setting, then the methods that ignore it
        self.descriptions: dict[tuple[str, str, str], str] = {}  # by benchmark, scale and data
        reader = CodeReader()
        precision = cache(hardware.precision)

        @cache
        def data_digest(source: str, stream: str) -> str:
            dataset = load(Source.model_validate_json(source))
            make_scenario(dataset, Stream.model_validate_json(stream))
            self.datasets[dataset.digest] = dataset
            return dataset.digest

        # Settings first, for all jobs: a typing error should not wait for a download.
        checked = []
        for job in composed:
            execution = validated(Execution, {name: job.values[name] for name in Execution.model_fields})
            checked.append((job, execution, make_source(job), *make_settings(job, "fp32")))
        jobs: dict[str, Job] = {}
        for job, execution, source, settings, ignored in checked:
            device = hardware.resolve(execution.device)
            if job.values["precision"] == "auto":
                settings = settings.model_copy(update={"precision": precision(device)})
            for name in ignored:
                self.ignored[name][settings.method] = None
            data = data_digest(source.model_dump_json(), settings.stream.model_dump_json())
            self.descriptions[settings.benchmark, settings.scale, data] = job.values["benchmark"]["description"]
            execution = execution.model_copy(update={"device": device})
            made = Job(settings, source, execution, data, reader.digest(targets(settings)), job.overrides)
            jobs.setdefault(made.name, made)
        self.jobs = list(jobs.values())
        self.repeats = len(composed) - len(jobs)
