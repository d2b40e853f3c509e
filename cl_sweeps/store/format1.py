"""What format 1 stored, in today's terms. It named parts by their dotted paths, and code by one digest."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from cl_sweeps.config.composer import Composer
from cl_sweeps.config.origin import Origin, Presets
from cl_sweeps.files import read_json
from cl_sweeps.store.code import CodeReader
from cl_sweeps.store.sources import structure

CODE = "format 1"  # starts the one key of such a run's `code`


@cache
def release() -> dict[str, Any]:
    """The digests of the source files of release 0.1.0, and the name that each of its parts has now."""
    return read_json(Path(__file__).with_suffix(".json"))


@cache
def shipped_presets() -> Presets:
    return Presets(Composer())


def old_targets(settings: Mapping[str, Any]) -> list[str]:
    return [spec["_target_"] for spec in (settings["backbone"], *settings["strategies"].values())]


def upgraded_settings(settings: dict[str, Any]) -> dict[str, Any]:
    def renamed(spec: dict[str, Any]) -> dict[str, Any]:
        part = release()["parts"].get(spec["_target_"])
        return spec | {"_target_": part["name"]} if part else spec

    backbone = renamed(settings["backbone"])
    strategies = {name: renamed(spec) for name, spec in settings["strategies"].items()}
    on_memory = any(spec["_target_"] == "gdumb" for spec in strategies.values())
    transform = settings["transform"]
    measured = transform["mean"] is None or transform["std"] is None
    return settings | {
        "backbone": backbone,
        "strategies": strategies,
        "epochs_over": "memory" if on_memory else "stream",
        "transform": transform | {"standardise": backbone["_target_"] != "timm" or not measured},
    }


def origin_of(settings: dict[str, Any], presets: Presets) -> Origin:
    """Format 1 did not say what lambda stood for. Without the user's files, it is taken to be an equal `weight`."""
    origin = presets.origin(settings)
    if origin.lambda_arguments or settings["lambda"] is None:
        return origin
    names = origin.addon_strategies or settings["strategies"]
    equal = [name for name in names if settings["strategies"][name].get("weight") == settings["lambda"]]
    return origin.model_copy(update={"lambda_arguments": [f"strategies.{name}.weight" for name in equal[:1]]})


@lru_cache(maxsize=4096)
def shipped_origin(settings: str) -> Origin:
    """It takes JSON, so that the seeds of a condition share the work."""
    return origin_of(json.loads(settings), shipped_presets())


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """The content of a run.json or a result.json. Its `format` stays 1."""
    settings = upgraded_settings(content["settings"])
    return content | {
        "settings": settings,
        "origin": shipped_origin(json.dumps(settings | {"seed": 0})).model_dump(),
        "code": {" ".join([CODE, *sorted(old_targets(settings))]): content["code"]},
        "data_summary": None,
        "pretrained": None,
    }


def is_format_1(content: Mapping[str, Any]) -> bool:
    return any(part.startswith(CODE) for part in content["code"])


def released_digest(settings: Mapping[str, Any], reader: CodeReader) -> str:
    """The `code` of a run with these stored settings, had release 0.1.0 trained it with the user's present files."""
    files: dict[object, str] = {}
    for target in old_targets(settings):
        if part := release()["parts"].get(target):
            files |= {digest: digest for digest in part["files"]}
        else:
            files |= {path: structure(reader.read(path)) for path in reader.files(target)}
    return hashlib.sha256("".join([*release()["core"], *files.values()]).encode()).hexdigest()
