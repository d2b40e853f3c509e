"""The configuration under the names that users type. It is closed: a name that is not here is refused."""

import difflib
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from cl_sweeps.settings import (
    BatchSize,
    Count,
    EncoderSide,
    Epochs,
    Execution,
    Gcil,
    ImageSide,
    MadeDomains,
    Model,
    Natural,
    NonNegative,
    Optimizer,
    OptimizerName,
    OrderSeed,
    Positive,
    Preprocess,
    Probability,
    ScenarioName,
    Schedule,
    Seed,
    Share,
    SweepOptions,
    TestShare,
    Transform,
    Updates,
)

GROUPS = ("method", "addon", "benchmark", "scale", "backbone", "inputs", "study")
Weight = Annotated[int, Field(gt=-(10**30), lt=10**30)] | Annotated[float, Field(gt=-1e30, lt=1e30)]

# What Lightning, Mammoth and PyTorch call our settings.
SYNONYMS = {
    "lr": ("learning_rate",),
    "epochs": ("max_epochs", "n_epochs", "num_epochs"),
    "buffer": ("buffer_size", "memory_size", "mem_size"),
    "replay_size": ("minibatch_size",),
    "benchmark": ("dataset",),
    "method": ("model",),
    "tune": ("n_trials", "trials", "num_samples"),
    "device": ("accelerator", "devices", "gpus"),
    "eval_every": ("check_val_every_n_epoch",),
    "optimizer.clip": ("gradient_clip_val", "clip_grad", "grad_clip", "max_grad_norm"),
    "optimizer.schedule": ("scheduler", "lr_scheduler"),
    "optimizer.warmup": ("warmup_epochs", "warmup_steps"),
    "optimizer.momentum": ("optim_mom",),
    "optimizer.weight_decay": ("optim_wd", "wd"),
}


class OptimizerOptions(Model):
    """Those of `Optimizer`, where None leaves the choice to the next layer."""

    name: OptimizerName | None = None
    momentum: Share | None = None
    weight_decay: NonNegative | None = None
    restart: bool | None = None
    milestones: list[Probability] | None = None
    decay: Positive | None = None
    schedule: Schedule | None = None
    warmup: Share | None = None
    clip: Positive | None = None


class Layer(Model):
    """What the user, the method, the scale and the benchmark may each give. The first of them that does wins."""

    epochs: Epochs | None = None
    lr: Positive | None = None
    batch_size: BatchSize | None = None
    replay_size: BatchSize | None = None
    readout: str | None = None
    tasks: Count | list[Count] | None = None


class Expected(Model):
    """The data that a benchmark is made for."""

    name: str
    shape: list[Count] | None
    classes: Count | None
    standardise: bool


class Benchmark(Layer):
    description: str
    presets: list[str]
    source: Expected
    gcil: Gcil | None
    scenario: ScenarioName
    domains: MadeDomains | None
    preprocess: Preprocess
    buffer: Natural
    drop_last: bool
    even_batches: bool
    optimizer: Optimizer
    transform: Transform
    resnet_init: str
    small_per_class: Count | None


class Scale(Layer):
    resnet_width: Count
    keep: Annotated[float, Field(gt=0, le=1)]
    keep_per_class: Count | None


class Method(Layer):
    weight: Weight | None = Field(alias="lambda")
    memory: str | None
    memory_epochs: Epochs | None  # set by a method that trains on its memory alone
    optimizer: OptimizerOptions
    joint: bool
    traits: list[str]
    search: dict[str, Any]  # the ranges of `tune`, by setting


class Addon(Model):
    weight: Weight | None = Field(alias="lambda")
    refuses: dict[str, str]  # a trait of methods, and why the add-on cannot go on them
    off_at_zero: list[str]
    search: dict[str, Any]


class Data(Model):
    path: str | None
    image_size: ImageSide | None
    labels: str | None
    label_column: str | int | None
    class_depth: Count | None
    test_share: TestShare
    split_seed: Natural


class Study(Model):
    grids: list[dict[str, Any]]
    # What cl_sweeps.reproduce reads
    paper: str | None = None
    title: str | None = None
    source: str | None = None
    images: dict[str, int] | None = None
    published: list[dict[str, Any]] | None = None


class Config(Layer, Execution, SweepOptions):
    """One job's configuration, with its references filled in and its tuned values looked up."""

    weight: Weight | None = Field(alias="lambda")
    seed: Seed
    buffer: Natural | None
    memory: str | None
    memory_options: dict[str, Any]
    memory_epochs: Epochs | None
    optimizer: OptimizerOptions
    precision: Literal["auto", "bf16", "fp32"]
    callbacks: dict[str, dict[str, Any]]
    updates_per_batch: Updates
    eval_steps: Natural
    eval_images: Count | None
    encoder: str | None
    encoder_architecture: str | None
    encoder_size: EncoderSide | None
    preprocess: Preprocess | None
    start_from: str | None
    scenario: ScenarioName | None
    domain_order: OrderSeed | list[Natural | str] | None
    class_order: OrderSeed | list[Natural | str] | None
    validation: Share | Literal["given"]
    data: Data
    benchmark: Benchmark
    scale: Scale
    method: Method
    addon: Addon
    backbone: dict[str, Any]
    strategies: dict[str, Any]
    study: Study


def fields_of(model: type[Model], prefix: str = "") -> Iterator[tuple[str, Any, bool]]:
    """Each dotted name, its type, and whether it is a section."""
    for name, field in model.model_fields.items():
        name = prefix + (field.alias or name)
        kinds = (field.annotation, *get_args(field.annotation))
        section = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Model)), None)
        yield name, field.annotation, section is not None
        if section:
            yield from fields_of(section, f"{name}.")


@cache
def declared() -> dict[str, bool]:
    """Every dotted name, and whether it is a section that has declared names of its own."""
    return {name: is_section for name, _, is_section in fields_of(Config)}


def undeclared_part(name: str) -> str | None:
    """The start of a dotted name, up to its first part that is no setting. Under `strategies` any name may be one."""
    start = ""
    for part in name.split("."):
        start = f"{start}.{part}".lstrip(".")
        if start not in declared():
            return start
        if not declared()[start]:
            break
    return None


def suggest(typed: str, known: list[str]) -> str:
    spellings = {name.lower(): name for name in known}
    return "".join(
        f" Did you mean {spellings[match]}?" for match in difflib.get_close_matches(typed.lower(), spellings, 1)
    )


def suggest_setting(name: str) -> str:
    """The setting that was probably meant, also where the name is another tool's or stands in the wrong section."""
    parts = name.lower().split(".")
    section = "method." if parts[0] == "method" else ""
    for setting, synonyms in SYNONYMS.items():
        if set(synonyms) & set(parts[bool(section) :]):
            return f" Did you mean {section + setting if section + setting in declared() else setting}?"
    if elsewhere := [known for known in declared() if known.rpartition(".")[2] == parts[-1] != "name"]:
        return f" Did you mean {min(elsewhere, key=lambda known: (not known.startswith(parts[0]), len(known)))}?"
    return suggest(name, list(declared())) or suggest(
        parts[0], [known for known in declared() if known != name.split(".")[0]]
    )
