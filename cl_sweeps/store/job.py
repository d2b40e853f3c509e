"""One run to be trained, named by what decides its result."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cl_sweeps.config.origin import Origin
from cl_sweeps.data.images import Dataset
from cl_sweeps.encoders.card import Card
from cl_sweeps.settings import Execution, Model, Settings, Source, as_typed
from cl_sweeps.store.code import Code


class DataSummary(Model):
    """A run's data in words, and what names it apart from its pixels and labels."""

    file: str | None  # the name of data.path, without its folders
    counts: dict[str, int]  # of the training, test and validation images that were given
    shape: list[int]  # empty for files that are read at their own sizes
    classes: int
    class_names: str  # a digest
    validation: str | None  # a digest of the given validation images, if the run uses them

    @classmethod
    def of(cls, dataset: Dataset, source: Source, settings: Settings) -> "DataSummary":
        return cls(
            file=source.path and Path(source.path).name,
            counts={"train": dataset.train_count, "test": dataset.test_count, "validation": dataset.validation_count},
            shape=[] if dataset.files else list(dataset.pixels.shape[1:]),
            classes=len(dataset.classes),
            class_names=digest(dataset.classes),
            validation=dataset.validation_digest if settings.stream.validation else None,
        )


@dataclass(frozen=True)
class Job:
    settings: Settings
    origin: Origin
    source: Source
    execution: Execution
    data: str  # digest of the images and labels
    data_summary: DataSummary
    code: Code
    pretrained: str | None  # digest of the pretrained weights of the backbone or the encoder
    overrides: list[str]
    import_paths: list[str]  # where the user's own code is
    threads_fixed: bool = True  # False if the sweep chose the number, which may then follow the free cores
    encoder: Card | None = None
    parent: str | None = None  # the folder of the run that it continues
    until: int | None = None  # for a search's trial, the task after which it stops

    @cached_property
    def condition(self) -> str:
        """Shared by runs that differ only in their seed. Changing what goes into it renames every stored run."""
        unnamed = {"seed", "encoder", "encoder_size"}  # an encoder counts by what it computes
        settings = as_typed(self.settings.model_dump(by_alias=True, exclude_defaults=True, exclude=unnamed))
        settings |= {name: text for name, text in self.origin.follows_seed.items() if name in settings}
        inputs = {
            "data": self.data,
            "class_names": self.data_summary.class_names,
            "validation": self.data_summary.validation,
            "pretrained": self.pretrained,
            "encoder": self.encoder and self.encoder.key,
        }
        given = {name: value for name, value in inputs.items() if value is not None}
        return digest([canonical(settings), [*self.settings.strategies, *self.settings.callbacks], given, self.code])

    @cached_property
    def kind(self) -> str:
        """Shared by jobs that build the same modules and take the same steps: only weights, rates and seeds differ."""
        weights = (*self.origin.lambda_arguments, *self.origin.method_lambda_arguments)
        settings = as_typed(self.settings.model_dump(exclude={"seed", "weight", "lr"}))
        for name, value in settings.items():
            if name in weights or (name.startswith("strategies.") and isinstance(value, float)):
                settings[name] = bool(value)
        return repr((settings, self.data, self.encoder))

    @cached_property
    def name(self) -> str:
        return f"{name_start(self.settings.plain())}-{self.condition}-seed{self.settings.seed}"

    def plain(self) -> dict[str, Any]:
        """What run.json holds."""
        return {
            **self.public(),
            "source": self.source.model_dump(),
            "execution": self.execution.model_dump(),
            "overrides": self.overrides,
            "import_paths": self.import_paths,
        }

    def public(self) -> dict[str, Any]:
        """The part of it that result.json repeats. It holds no path."""
        return {
            "name": self.name,
            "condition": self.condition,
            "settings": self.settings.plain(),
            "origin": self.origin.model_dump(),
            "data": self.data,
            "data_summary": self.data_summary.model_dump(),
            "code": self.code,
            "pretrained": self.pretrained,
            "encoder": self.encoder and self.encoder.model_dump(),
        }


def pretrained_digest(settings: Settings) -> str | None:
    if settings.backbone["_target_"] != "timm" or not settings.backbone["pretrained"]:
        return None
    from cl_sweeps.backbones.timm_models import weights_digest

    return weights_digest(settings.backbone["name"])


def name_start(settings: dict[str, Any]) -> str:
    method = settings["method"] if settings["addon"] == "none" else f"{settings['method']}_{settings['addon']}"
    return re.sub(r"[^\w-]", "_", f"{method}-{settings['benchmark']}", flags=re.ASCII)


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def canonical(value: Any) -> Any:
    """One spelling for each number: 1.0 is 1, and -0.0 is 0."""
    if isinstance(value, dict):
        return {str(name): canonical(item) for name, item in value.items()}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
