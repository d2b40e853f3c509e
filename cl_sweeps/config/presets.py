"""A run's settings: what the user typed, else the method's, else the scale's, else the benchmark's."""

from pathlib import Path
from typing import Any

from cl_sweeps import parts
from cl_sweeps.config.composer import FEATURES, IMAGE_BACKBONES, Composed
from cl_sweeps.config.overrides import key_of
from cl_sweeps.config.schema import Config, Expected, Layer, suggest
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Execution, Optimizer, ScenarioName, Settings, Source, flatten, validated


def first_set(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def scenario_of(config: Config) -> ScenarioName:
    return config.scenario or config.benchmark.scenario


def make_source(job: Composed) -> Source:
    config = job.config
    data, expected = config.data, config.benchmark.source
    continues = config.start_from is not None
    originals = continues or config.encoder is not None
    if continues:
        if data.path is None:
            raise SettingError("start_from needs data.path=, the images to add.")
        expected = Expected(name="custom", shape=None, classes=None, standardise=True)
    return Source(
        name=expected.name,
        shape=expected.shape,
        classes=expected.classes,
        path=None if data.path is None else str(Path(data.path).expanduser().resolve()),
        image_size=None if originals else data.image_size,
        labels=data.labels,
        label_column=None if data.label_column is None else str(data.label_column),
        class_depth=data.class_depth,
        originals=originals,
        continues=continues,
        scenario="classes" if config.benchmark.domains else scenario_of(config),
    )


def make_execution(job: Composed) -> Execution:
    return Execution(**{name: getattr(job.config, name) for name in Execution.model_fields})


def make_settings(job: Composed, precision: str = "fp32") -> tuple[Settings, list[str]]:
    """The run's settings, and the given ones that have no effect on it. `precision` stands in for auto.

    A listed class order is left out: only the data can tell numbers from names.
    """
    check_addon(job)
    idle = [key_of(override) for override in job.unused]
    config, benchmark = job.config, job.config.benchmark
    layers = (config, config.method, config.scale, benchmark)
    layered = {name: first_set(*(getattr(layer, name) for layer in layers)) for name in Layer.model_fields}
    weight = choose_weight(job, idle)
    order = config.class_order
    values = {
        **{group: job.choices[group] for group in ("method", "addon", "benchmark", "scale")},
        **{name: layered[name] for name in ("lr", "batch_size", "readout")},
        **choose_epochs(config, layered["epochs"], idle),
        **choose_memory(job, first_set(layered["replay_size"], layered["batch_size"]), idle),
        "lambda": weight,
        "seed": config.seed,
        "drop_last": benchmark.drop_last,
        "even_batches": benchmark.even_batches and not benchmark.drop_last,
        "precision": precision if config.precision == "auto" else config.precision,
        "stream": {
            "tasks": layered["tasks"],
            "class_order": None if isinstance(order, list) else order,
            "joint": config.method.joint,
            "gcil": benchmark.gcil,
            "keep": config.scale.keep,
            "keep_per_class": config.scale.keep_per_class,
            "validation": config.validation,
            "test_share": config.data.test_share,
            "split_seed": config.data.split_seed,
            "scenario": scenario_of(config),
            "domains": benchmark.domains,
            "domain_order": config.domain_order,
        },
        "transform": choose_transform(config),
        "optimizer": choose_optimizer(config, idle),
        "backbone": part("backbone", config.backbone, "backbone"),
        "strategies": {
            name: part(f"strategies.{name}", spec, "strategy")
            for name, spec in config.strategies.items()
            if not (weight == 0 and name in config.addon.off_at_zero)
        },
        "callbacks": {name: part(f"callbacks.{name}", spec, "callback") for name, spec in config.callbacks.items()},
        "updates_per_batch": config.updates_per_batch,
        **choose_evaluation(config, idle),
    }
    values |= choose_encoder(job, values["backbone"]["_target_"], idle)
    if "closed_form" in config.method.traits:
        values |= without_steps(job, idle)
    settings = validated(Settings, values)
    if config.eval_every >= settings.epochs:
        idle.append("eval_every (it must be below the epochs of a task, whose end is always evaluated)")
    return settings, idle


def part(setting: str, spec: Any, kind: str) -> dict[str, Any]:
    """A part's configuration, with a shipped part under its short name."""
    if not isinstance(spec, dict) or not isinstance(spec.get("_target_"), str):
        raise SettingError(f"{setting} needs a _target_, such as my_module.MyClass.")
    return spec | {"_target_": part_name(f"{setting}._target_", spec["_target_"], kind)}


def part_name(setting: str, name: str, kind: str) -> str:
    if "." not in name and name not in (shipped := parts.names(kind)):
        choices = f"Choose from: {', '.join(shipped)}; or give" if shipped else "Give"
        raise SettingError(
            f"{setting}={name} does not exist.{suggest(name, shipped)} {choices} a path such as my_module.MyClass."
        )
    return parts.name_of(name)


def check_addon(job: Composed) -> None:
    """An add-on must suit the method, change something, and leave the method its own strategies."""
    method, addon = job.choices["method"], job.choices["addon"]
    if addon == "none":
        return
    for trait in job.config.method.traits:
        if reason := job.config.addon.refuses.get(trait):
            raise SettingError(f"addon={addon} cannot go on method={method}: {reason}.")
    base = job.composer.load([f"method={method}"]).written
    whole = job.composer.load([f"method={method}", f"addon={addon}"]).written
    if whole | {"addon": None} == base | {"addon": None}:
        raise SettingError(f"addon={addon} adds nothing. Its file needs a section `strategies:`.")
    for name, spec in base["strategies"].items():
        own, added = (
            part(f"strategies.{name}", one, "strategy")["_target_"] for one in (spec, whole["strategies"][name])
        )
        if own != added:
            raise SettingError(
                f"addon={addon} would replace strategies.{name} of method={method}. Give its strategy another name."
            )


def choose_weight(job: Composed, idle: list[str]) -> float | None:
    """The run's lambda: its add-on's if it has one, else its method's."""
    config = job.config
    for owner, section in (("method", config.method), ("addon", config.addon)):
        file = f"{owner}={job.choices[owner]}"
        if job.weights[owner] and section.weight is None:
            raise SettingError(f"{file} refers to ${{{owner}.lambda}}, but gives it no value. Set {owner}.lambda.")
        if (
            section.weight is not None
            and not job.weights[owner]
            and not any(key_of(item) == f"{owner}.lambda" for item in job.overrides)
        ):
            raise SettingError(
                f"{file} has a lambda, but no strategy uses it. Write its weight as ${{{owner}.lambda}}."
            )
    if config.weight is not None and not job.weights[job.owner] and job.choices[job.owner] != "none":
        idle.append(
            "lambda" if job.owner == "method" else "lambda (the add-on has no `weight`, or none that follows it)"
        )
    owner = "method" if job.choices["addon"] == "none" else "addon"
    if not job.weights[owner]:
        return None
    weight = getattr(config, owner).weight
    arguments = dict(flatten({"strategies": config.strategies}))
    for name in job.weights[owner]:
        used = arguments.get(name)
        if name.startswith("strategies.") and not isinstance(used, list) and used != weight:
            remedy = "lambda=" if owner == job.owner else "method.lambda="
            raise SettingError(f"{name} is what this run's lambda={weight} stands for. Set it with {remedy} instead.")
    return weight


def choose_epochs(config: Config, over_stream: int, idle: list[str]) -> dict[str, Any]:
    if config.method.memory_epochs is None:
        if config.memory_epochs is not None:
            idle.append("memory_epochs")
        return {"epochs": over_stream}
    if config.epochs is not None:
        idle.append("epochs (memory_epochs sets the passes over the memory)")
    return {"epochs": first_set(config.memory_epochs, config.method.memory_epochs), "epochs_over": "memory"}


def choose_memory(job: Composed, replay_size: int, idle: list[str]) -> dict[str, Any]:
    config, method = job.config, job.config.method
    policy = first_set(config.memory, method.memory)
    chosen = {
        "buffer": first_set(config.buffer, config.benchmark.buffer),
        "memory": policy and part_name("memory", policy, "memory"),
        "memory_options": config.memory_options,
        "replay_size": replay_size,
    }
    without_effect: dict[str, Any] = {}
    if method.memory is None:
        without_effect = {"buffer": None, "memory": None, "memory_options": {}, "replay_size": None}
    elif chosen["buffer"] == 0:
        without_effect = {"memory": parts.name_of(method.memory), "memory_options": {}}
    if "no_draws" in method.traits and job.choices["addon"] == "none":
        without_effect["replay_size"] = None
    idle += [name for name in without_effect if getattr(config, name) not in (None, {})]
    return chosen | without_effect


def choose_evaluation(config: Config, idle: list[str]) -> dict[str, Any]:
    if config.eval_images is not None and not config.eval_steps:
        idle.append("eval_images (it is for eval_steps)")
    return {"eval_steps": config.eval_steps, "eval_images": config.eval_images if config.eval_steps else None}


def choose_encoder(job: Composed, backbone: str, idle: list[str]) -> dict[str, Any]:
    config = job.config
    if (config.encoder is not None) != (job.choices["inputs"] == FEATURES):
        raise SettingError("inputs follows encoder=. Leave it out.")
    if config.encoder is None:
        given = [name for name in ("encoder_architecture", "encoder_size", "preprocess") if getattr(config, name)]
        idle += [f"{name} (it is for encoder=)" for name in given]
        return {}
    if backbone in IMAGE_BACKBONES:
        raise SettingError(
            f"backbone={job.choices['backbone']} reads images, and with encoder= a backbone gets features. "
            "Leave backbone= out, or use backbone=timm without an encoder to train a whole pretrained model."
        )
    if config.benchmark.domains is not None:
        raise SettingError(
            f"benchmark={job.choices['benchmark']} makes its domains by moving pixels, so it cannot use encoder=. "
            "Save the domains as folders, and use benchmark=custom scenario=domains."
        )
    if config.data.image_size is not None:
        idle.append("data.image_size (an encoder reads the originals; encoder_size sets its input)")
    return {
        "encoder": config.encoder,
        "encoder_size": config.encoder_size,
        "preprocess": config.preprocess or config.benchmark.preprocess,
        "transform": {"mean": None, "std": None, "pad": 0, "flip": False, "standardise": False},
    }


def without_steps(job: Composed, idle: list[str]) -> dict[str, Any]:
    """A method that is fitted in closed form takes no steps, so their settings must not tell its runs apart."""
    config = job.config
    head = job.composer.load(["backbone=head"]).written["backbone"]
    if config.backbone != head:
        idle += [key for key in map(key_of, job.overrides) if key.startswith("backbone")]
    idle += [name for name in ("epochs", "lr", "batch_size", "eval_steps", "eval_images") if getattr(config, name)]
    idle += [f"optimizer.{name}" for name in config.optimizer.model_dump(exclude_none=True)]
    if config.updates_per_batch != 1:
        idle.append("updates_per_batch")
    benchmark = config.benchmark
    fixed = {"epochs": 1, "updates_per_batch": 1, "eval_steps": 0, "eval_images": None, "backbone": head}
    return fixed | {"lr": benchmark.lr, "batch_size": benchmark.batch_size, "optimizer": benchmark.optimizer}


def choose_transform(config: Config) -> dict[str, Any]:
    transform = config.benchmark.transform
    measured = transform.mean is None or transform.std is None
    standardise = config.benchmark.source.standardise and transform.standardise
    return transform.model_dump() | {"standardise": standardise or not measured}


def choose_optimizer(config: Config, idle: list[str]) -> Optimizer:
    typed = config.optimizer.model_dump(exclude_none=True)
    preset = config.benchmark.optimizer.model_dump() | config.method.optimizer.model_dump(exclude_none=True)
    for name, reason in idle_options(Optimizer(**preset | typed)).items():
        if typed.pop(name, None) is not None:
            idle.append(f"optimizer.{name} {reason}")
    return Optimizer(**preset | typed)


def idle_options(optimizer: Optimizer) -> dict[str, str]:
    """The optimiser's options that the others leave without effect, and why."""
    idle = {}
    if optimizer.name != "sgd":
        idle["momentum"] = "under Adam"
    elif not optimizer.momentum:
        idle["restart"] = "under SGD without momentum"
    if not optimizer.milestones:
        idle["decay"] = "without optimizer.milestones"
    return idle
