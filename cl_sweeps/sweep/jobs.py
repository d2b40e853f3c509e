"""The jobs of a command: validated, named by what affects their results, and without repeats."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from cl_sweeps.config.composer import Composed
from cl_sweeps.config.for_data import class_numbers, settled_domains, settled_stream
from cl_sweeps.config.origin import Presets
from cl_sweeps.config.outranked import outranked
from cl_sweeps.config.presets import make_execution, make_settings, make_source
from cl_sweeps.data.cache import load
from cl_sweeps.data.images import Dataset
from cl_sweeps.encoders.card import Card
from cl_sweeps.encoders.choice import choose
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Settings, Source, Stream, validated
from cl_sweeps.store.code import CodeReader
from cl_sweeps.store.job import DataSummary, Job, pretrained_digest
from cl_sweeps.store.labels import labels, method_name
from cl_sweeps.store.layout import Store
from cl_sweeps.store.parent import Parent
from cl_sweeps.store.searches import SearchRecord
from cl_sweeps.sweep.hardware import Hardware
from cl_sweeps.sweep.inputs import scenario_of


class JobList:
    def __init__(self, composed: list[Composed], hardware: Hardware) -> None:
        self.hardware = hardware
        self.composer = composed[0].composer
        self.presets = Presets(self.composer)
        self.code = CodeReader()
        self.datasets: dict[str, Dataset] = {}  # by source
        self.streams: set[tuple[str, str, str | None]] = set()  # those that were found possible, each with its data
        self.ignored: defaultdict[str, dict[str, None]] = defaultdict(dict)  # setting, then the methods that ignore it
        self.descriptions: dict[str, str] = {}  # by benchmark
        self.precision = cache(hardware.precision)
        self.fill(composed)

    def fill(self, composed: list[Composed], searches: Sequence[SearchRecord] = ()) -> None:
        """Make these the command's jobs. The winners of `searches` are labelled as such."""
        conditions = {condition_key(job): job for job in reversed(composed)}
        for job in conditions.values():  # first, so that a typing error does not wait for a download
            if job.config.start_from is None:
                make_settings(job)
        first_jobs = {key: self.make_job(job) for key, job in reversed(conditions.items())}
        jobs: dict[str, Job] = {}
        for job in composed:
            made = with_seed(first_jobs[condition_key(job)], job)
            jobs.setdefault(made.name, made)
        self.jobs = list(jobs.values())
        self.repeats = len(composed) - len(jobs)
        self.labels = labels([job.public() for job in first_jobs.values()], searches)  # by condition

    def dataset(self, source: Source) -> Dataset:
        if (key := source.model_dump_json()) not in self.datasets:
            self.datasets[key] = load(source)
        return self.datasets[key]

    def make_job(self, job: Composed) -> Job:
        device = self.hardware.resolve(job.config.device)
        parent = None if job.config.start_from is None else Parent.at(job.config.start_from)
        if parent is not None and Store(str(job.config.start_from)).root == Store(job.config.store).root:
            raise SettingError(
                "start_from names the store that the new run would join, so this command could not be repeated. "
                f"Give another store=, or start_from={parent.run.folder}"
            )
        folder = None if parent is None else str(parent.run.folder)
        if parent is None:
            settings, idle = make_settings(job, self.precision(device) if job.config.precision == "auto" else "fp32")
        else:
            settings, origin, idle = parent.inherited(job)
        source = make_source(job).model_copy(update={"network_size": network_size(settings)})
        dataset = self.dataset(source)
        if parent is not None and dataset.digest == parent.result["data"]:
            raise SettingError("data.path is the data that the run of start_from has just learned. Give new images.")
        stream, idle_on_data = settled_stream(settings.stream, dataset, self.composer)
        if isinstance(order := job.config.class_order, list):
            stream = stream.model_copy(update={"class_order": class_numbers(order, dataset.classes)})
        stream, idle_in_scenario = settled_domains(stream, dataset, job)
        self.check_stream(dataset, stream, folder)
        settings = settings.model_copy(update={"stream": stream})
        encoder = parent.encoder() if parent else chosen_encoder(job, settings)
        if encoder is not None:
            settings = settings.model_copy(update={"encoder": encoder.name, "encoder_size": encoder.size})
        if device == "cpu" and not job.config.graphs:
            idle.append("graphs (it is for GPUs)")
        if parent is None:
            preset = self.presets.preset(settings.plain())
            idle += outranked(job, preset.job if preset else None)
            origin = self.presets.origin(settings.plain(), job)
            self.descriptions[settings.benchmark] = job.config.benchmark.description
        for name in (*idle, *idle_on_data, *idle_in_scenario):
            self.ignored[name][method_name(settings.plain())] = None
        return Job(
            settings=settings,
            origin=origin,
            source=source,
            execution=make_execution(job).model_copy(update={"device": device}),
            data=dataset.digest,
            data_summary=DataSummary.of(dataset, source, settings),
            code=self.code.of(settings),
            pretrained=encoder.weights if encoder else pretrained_digest(settings),
            encoder=encoder,
            parent=folder,
            overrides=job.overrides,
            import_paths=self.composer.import_paths,
        )

    def check_stream(self, dataset: Dataset, stream: Stream, parent: str | None) -> None:
        if (key := (dataset.digest, stream.model_dump_json(), parent)) not in self.streams:
            scenario_of(dataset, stream, parent)
            self.streams.add(key)


def chosen_encoder(job: Composed, settings: Settings) -> Card | None:
    if settings.encoder is None or settings.preprocess is None:
        return None
    return choose(settings.encoder, job.config.encoder_architecture, settings.encoder_size, settings.preprocess)


def condition_key(job: Composed) -> tuple[object, ...]:
    """Equal for jobs that differ in nothing but their seed."""
    seed_matters = job.follows_seed or job.config.start_from is not None
    return job.owner, *(override for override in job.overrides if seed_matters or not override.startswith("seed="))


def with_seed(first: Job, job: Composed) -> Job:
    if first.parent is not None:  # a continued run keeps its seed
        return first
    settings = validated(Settings, first.settings.plain() | {"seed": job.config.seed})
    return replace(first, settings=settings, overrides=job.overrides)


def network_size(settings: Settings) -> int | None:
    """The side to which the backbone resizes its input, if it does."""
    if settings.backbone["_target_"] != "timm":
        return None
    from cl_sweeps.backbones.timm_models import input_side

    return input_side(str(settings.backbone["name"]), settings.backbone["input_size"])
