"""The jobs of a command: validated, named by what affects their results, and without repeats."""

from collections import defaultdict
from functools import cache

from cl_sweeps.config.composer import Composed
from cl_sweeps.config.presets import make_settings, make_source
from cl_sweeps.data.cache import load
from cl_sweeps.data.images import Dataset
from cl_sweeps.data.scenarios.scenario import make_scenario
from cl_sweeps.settings import Execution, Source, Stream, validated
from cl_sweeps.store.code import CodeReader, targets
from cl_sweeps.store.job import Job
from cl_sweeps.store.labels import labels
from cl_sweeps.sweep.hardware import Hardware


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
        self.labels = labels([job.plain() for job in self.jobs])  # by condition
        self.repeats = len(composed) - len(jobs)
