"""A run's settings: what the user typed, else the method's, else the scale's, else the benchmark's."""

from pathlib import Path
from typing import Any

from cl_sweeps.config.composer import Composed, key_of, suggest
from cl_sweeps.errors import SettingError
from cl_sweeps.parts import names
from cl_sweeps.settings import Optimizer, Settings, Source, validated


def first_set(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def look_up(value: Any, keys: list[str], buffer: int) -> Any:
    """Resolve tables of tuned values: {default: 0.1, cifar10: {200: 0.1, 500: 0.2}}.

    A table with a `default` is read by the first of `keys` that it has, and one keyed by numbers by the nearest buffer.
    """
    if not isinstance(value, dict):
        return value
    if "default" in value:
        return look_up(value[next(key for key in (*keys, "default") if key in value)], keys, buffer)
    if value and all(isinstance(size, int) for size in value):
        return look_up(value[min(sorted(value), key=lambda size: abs(size - buffer))], keys, buffer)
    return {name: look_up(item, keys, buffer) for name, item in value.items()}


def make_source(job: Composed) -> Source:
    data = job.values["data"]
    path = None if data["path"] is None else str(Path(str(data["path"])).expanduser().resolve())
    expected = {name: job.values["benchmark"]["source"][name] for name in ("name", "shape", "classes")}
    options = {name: data[name] for name in ("image_size", "labels", "label_column", "class_depth")}
    return validated(Source, {**expected, "path": path, **options})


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


def make_settings(job: Composed, precision: str) -> tuple[Settings, list[str]]:
    """The run's settings, and the names of typed settings that its method ignores. `precision` stands in for auto."""
    typed, choices = job.values, job.choices
    benchmark, scale = typed["benchmark"], typed["scale"]
    buffer = first_set(typed["buffer"], benchmark["buffer"])
    if type(buffer) is not int or buffer < 0:
        raise SettingError(f"buffer={buffer} is not valid: give the number of images to store, 0 or more.")
    if typed["lambda"] is not None and (type(typed["lambda"]) not in (int, float) or not abs(typed["lambda"]) < 1e30):
        raise SettingError(f"lambda={typed['lambda']} is not valid: give a finite number, such as lambda=0.1.")
    method, addon, strategies = (
        look_up(typed[part], [choices["scale"], *benchmark["presets"]], buffer)
        for part in ("method", "addon", "strategies")
    )
    memory = first_set(typed["memory"], method["memory"])
    if memory is not None and "." not in str(memory) and memory not in names("memory"):
        raise SettingError(
            f"memory={memory} does not exist.{suggest(str(memory), names('memory'))} "
            f"Choose from: {', '.join(names('memory'))}."
        )
    for trait in method["traits"]:
        if trait in addon["refuses"]:
            raise SettingError(
                f"addon={choices['addon']} cannot go on method={choices['method']}: {addon['refuses'][trait]}."
            )
    weight = (method if choices["addon"] == "none" else addon)["lambda"]
    weights = [key for key in map(key_of, job.overrides) if key.startswith("strategies.") and key.endswith(".weight")]
    arguments = [value for spec in strategies.values() if isinstance(spec, dict) for value in spec.values()]
    if weights and weight is not None and weight not in arguments:
        raise SettingError(
            f"With {', '.join(weights)} set, no term would have this run's lambda={weight}. "
            "Set that term's weight with lambda= instead."
        )
    if weight == 0:
        strategies = {name: spec for name, spec in strategies.items() if name not in addon["off_at_zero"]}
    for name, spec in strategies.items():
        if not isinstance(spec, dict) or not isinstance(spec.get("_target_"), str):
            raise SettingError(f"strategies.{name} needs a _target_, such as my_module.MyStrategy.")

    def layered(name: str) -> Any:
        return first_set(typed[name], method.get(name), scale.get(name), benchmark.get(name))

    preset = {name: first_set(method["optimizer"].get(name), value) for name, value in benchmark["optimizer"].items()}
    ignored = {"lambda"} if weight is None else set()
    if method["memory"] is None:
        ignored |= {"buffer", "memory"}
    if method["memory"] is None or ("no_draws" in method["traits"] and choices["addon"] == "none"):
        ignored.add("replay_size")
    values = {
        **{group: choices[group] for group in ("method", "addon", "benchmark", "scale")},
        **{name: layered(name) for name in ("epochs", "lr", "batch_size", "readout")},
        **{name: typed[name] for name in ("seed", "backbone", "memory_options", "callbacks")},
        "lambda": weight,
        "buffer": buffer,
        "memory": memory,
        "replay_size": first_set(layered("replay_size"), layered("batch_size")),
        **dict.fromkeys(ignored),
        "drop_last": benchmark["drop_last"],
        "precision": precision if typed["precision"] == "auto" else typed["precision"],
        "stream": {
            "tasks": layered("tasks"),
            "class_order": typed["class_order"],
            "joint": method["joint"],
            "gcil": benchmark["gcil"],
            "keep": scale["keep"],
            "keep_per_class": scale["keep_per_class"],
            "validation": typed["validation"],
            "test_share": typed["data"]["test_share"],
            "split_seed": typed["data"]["split_seed"],
        },
        "transform": benchmark["transform"] | {"standardise": benchmark["source"]["standardise"]},
        "even_batches": benchmark["even_batches"],
        "optimizer": {name: first_set(value, preset.get(name)) for name, value in typed["optimizer"].items()},
        "strategies": strategies,
    }
    told = [name for name in sorted(ignored) if typed[name] is not None] + [key_of(override) for override in job.unused]
    for name, reason in idle_options(validated(Settings, values).optimizer).items():
        if typed["optimizer"][name] is not None:
            values["optimizer"][name] = preset[name]
            told.append(f"optimizer.{name} {reason}")
    return validated(Settings, values), told
