"""The settings of one run, with their types and limits.

Users' defaults live in `conf`. A default here is a setting's neutral value: the behaviour from before it existed.
A run's name leaves neutral values out, so that a new setting renames nothing.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cl_sweeps.errors import SettingError

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
TestShare = Annotated[float, Field(gt=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**256)]  # it is part of a folder's name
OrderSeed = Annotated[int, Field(ge=0, lt=2**32)]
Epochs = Annotated[int, Field(ge=1, le=100_000)]
BatchSize = Annotated[int, Field(ge=1, le=65_536)]
ImageSide = Annotated[int, Field(ge=16, le=512)]
OptimizerName = Literal["sgd", "adam", "adamw"]
Schedule = Literal["constant", "cosine"]
ScenarioName = Literal["classes", "domains"]
Preprocess = Literal["model", "ranpac", "pilot"]
EncoderSide = Annotated[int, Field(ge=16, le=1024)]
Updates = Annotated[int, Field(ge=1, le=1000)]

STRICT = ConfigDict(strict=True, allow_inf_nan=False)


class Model(BaseModel):
    model_config = ConfigDict(**STRICT, extra="forbid", frozen=True, defer_build=True)  # for a quick start


class Source(Model):
    """Where images come from. Only the content that this leads to names a run."""

    name: str
    path: str | None
    shape: list[Count] | None  # height, width, channels that the benchmark expects
    classes: Count | None
    image_size: ImageSide | None
    labels: str | None = None  # "folders", or the file that holds the labels
    label_column: str | None = None
    class_depth: Count | None = None  # the level of folders that names the classes, from 1
    network_size: Count | None = None  # the side to which the backbone resizes its input, if it does
    originals: bool = False  # image files are listed, not decoded: they are read later, at full resolution
    continues: bool = False  # it adds to a finished run, so it may have one class, and classes that it only tests
    scenario: ScenarioName = "classes"  # with "domains", each image's domain is read too


class Gcil(Model):
    weighting: Literal["uniform", "longtail"]
    phase_size: Count
    max_classes: Count
    seed: Natural


class MadeDomains(Model):
    """Domains that are made from one set of images, as in Permuted MNIST."""

    kind: Literal["permuted", "rotated"]
    seed: Natural


class Stream(Model):
    """How the images are split into tasks."""

    tasks: Count | list[Count]
    class_order: Natural | list[Natural] | None
    joint: bool
    gcil: Gcil | None
    keep: Annotated[float, Field(gt=0, le=1)]
    keep_per_class: Count | None
    validation: Share | Literal["given"]  # "given": the data's own validation images
    test_share: TestShare
    split_seed: Natural
    scenario: ScenarioName = "classes"  # what changes from task to task
    domains: MadeDomains | None = None
    domain_order: Natural | list[Natural | str] | None = None


class Transform(Model):
    mean: list[float] | None
    std: list[Positive] | None
    pad: Annotated[int, Field(ge=0, le=32)]
    flip: bool
    standardise: bool = True  # by the training images' statistics, where mean and std are not given


class Optimizer(Model):
    name: OptimizerName
    momentum: Share
    weight_decay: NonNegative
    restart: bool
    milestones: list[Probability]
    decay: Positive
    schedule: Schedule = "constant"  # over each task; milestones apply on top
    warmup: Share = 0  # the share of each task over which the rate rises from 0
    clip: Positive | None = None  # the largest norm of a step's gradient


class Settings(Model):
    """Everything that decides a run's result, apart from the data's content and the code."""

    method: str
    addon: str
    benchmark: str
    scale: str
    weight: float | None = Field(alias="lambda")
    seed: Seed
    buffer: Natural | None
    memory: str | None
    epochs: Epochs
    lr: Positive
    batch_size: BatchSize
    replay_size: BatchSize | None
    drop_last: bool
    precision: Literal["fp32", "bf16"]
    readout: str
    stream: Stream
    transform: Transform
    optimizer: Optimizer
    backbone: dict[str, Any]
    strategies: dict[str, dict[str, Any]]
    epochs_over: Literal["stream", "memory"] = "stream"  # users give passes over the memory as memory_epochs
    memory_options: dict[str, Any] = {}  # keywords of the memory policy
    even_batches: bool = False  # share an epoch's images evenly among its steps, so that none is short
    callbacks: dict[str, dict[str, Any]] = {}  # Lightning callbacks, each with a `_target_`
    updates_per_batch: Updates = 1
    eval_steps: Natural = 0  # steps between evaluations during training
    eval_images: Count | None = None  # of each test set, in those evaluations
    encoder: str | None = None  # a timm name with its tag, or a file's name. The backbone then reads its features
    encoder_size: EncoderSide | None = None
    preprocess: Preprocess | None = None
    start_from: str | None = None  # the name of the run that this one continues

    def plain(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True)


class Execution(Model):
    """How a run is carried out. None of this changes more than rounding."""

    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
    threads: Annotated[int, Field(ge=1, le=1024)] | None
    graphs: bool
    eval_every: Natural
    diagnostics_every: Natural | None
    checkpoint_seconds: NonNegative
    logger: Literal["csv", "tensorboard"] | dict[str, Any] | None = None  # a mapping has a `_target_`


class Wandb(Model):
    mode: Literal["auto", "online", "offline", "disabled"]
    project: str | None
    entity: str | None


class Tuning(Model):
    seed: Annotated[int, Field(ge=0, lt=2**32)]  # of the search: it decides what is tried, and the trials' seeds
    seeds: Annotated[int, Field(ge=1, le=100)]  # how many runs score each trial
    sampler: Literal["tpe", "random"]
    stopping: bool


class SweepOptions(Model):
    """What all the jobs of one command share."""

    store: Annotated[str, Field(min_length=1)]
    workers: Annotated[int, Field(ge=1, le=1024)] | None
    runs_per_gpu: Annotated[int, Field(ge=1, le=16)]
    dry_run: bool
    force: bool
    report: bool | None
    wandb: Wandb
    tune: Annotated[int, Field(ge=1, le=2000)] | None  # trials for each condition
    tuning: Tuning


M = TypeVar("M", bound=Model)

# Where the name that users type differs from a field's place in Settings.
TYPED_AS = {
    "stream.tasks": "tasks",
    "stream.class_order": "class_order",
    "stream.validation": "validation",
    "stream.test_share": "data.test_share",
    "stream.split_seed": "data.split_seed",
    "stream.joint": "method.joint",
    "stream.keep": "scale.keep",  # and keep_per_class
    "stream.gcil": "benchmark.gcil",
    "stream.scenario": "scenario",
    "stream.domains": "benchmark.domains",
    "stream.domain_order": "domain_order",
    "transform.standardise": "benchmark.source.standardise",
    "transform.": "benchmark.transform.",
    "drop_last": "benchmark.drop_last",
    "even_batches": "benchmark.even_batches",
}
# Settings that most runs have no use for, by their typed names. They are not shown at these values.
UNUSED = {
    "scenario": "classes",
    "updates_per_batch": 1,
    "eval_steps": 0,
    **dict.fromkeys(("benchmark.domains", "domain_order", "eval_images")),
    **dict.fromkeys(("encoder", "encoder_size", "preprocess", "start_from")),
}
REMEDIES = {
    "lambda": "give a finite number, such as lambda=0.1",
    "buffer": "give the number of images to store, 0 or more",
    "device": "use auto, cpu, cuda or cuda:N",
    "seed": "give a whole number from 0 to 2^256 - 1",
    "encoder": "give a timm name, such as vit_base_patch16_224.augreg_in21k, or a file of weights",
    "store": "give a folder for the results",
    "tune": "give the number of trials for each method, from 1 to 2000, as in tune=30",
    "precision": "use auto, bf16 or fp32",
    "validation": "give a share from 0 to below 1, such as validation=0.1",
    "logger": "use csv, tensorboard, or a mapping with a _target_",
    "tasks": "give a number of tasks, or a list of their class counts such as 'tasks=[4,2,2,2]'",
    "class_order": "give a seed below 2^32, or list all classes by number or name, as in 'class_order=[2,0,1]'",
}


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested mappings as dotted names."""
    for name, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


@cache
def typed_name(name: str) -> str:
    for field, typed in TYPED_AS.items():
        if name.startswith(field):
            return typed + name.removeprefix(field)
    return name


def as_typed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings, flat and under the names that users type."""
    flat = {typed_name(name): value for name, value in flatten(settings)}
    flat = {name: value for name, value in flat.items() if name not in UNUSED or value != UNUSED[name]}
    if flat.pop("epochs_over", None) == "memory":
        flat["memory_epochs"] = flat.pop("epochs")
    return {name: value for name, value in flat.items() if value != {} or "." in name}


def explain(error: ValidationError, prefix: str = "") -> SettingError:
    """The first of pydantic's complaints, under the name that the user typed."""
    first = error.errors()[0]
    # Pydantic also lists positions in lists, and the branches of unions.
    path = [part for part in first["loc"] if str(part).isidentifier() and part not in ("int", "float", "str", "bool")]
    name = typed_name(prefix + ".".join(map(str, path)))
    remedy = REMEDIES.get(name) or first["msg"].replace("Input should", "it should")
    if isinstance(first["input"], dict) and any(isinstance(key, int) for key in first["input"]):
        remedy += "; to choose a value by the buffer, write {default: {200: ..., 500: ...}}"
    if "interval(" in str(first["input"]) and isinstance(first["input"], str):
        remedy = "in a method's or an experiment's file, a range goes under method.search"
    value = "" if first["type"].startswith("missing") else f"={first['input']}"
    return SettingError(f"{name}{value} is not valid: {remedy}.")


def validated(model: type[M], values: dict[str, Any]) -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise explain(error) from None
