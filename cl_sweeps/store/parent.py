"""The finished run that `start_from` names, and the settings that a run which continues it inherits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_sweeps.config.composer import Composed
from cl_sweeps.config.origin import Origin
from cl_sweeps.config.overrides import key_of
from cl_sweeps.config.presets import make_settings
from cl_sweeps.config.schema import GROUPS
from cl_sweeps.data.scenarios.continued import Earlier
from cl_sweeps.encoders.card import Card, cached_weights
from cl_sweeps.encoders.choice import choose, copy_weights, stored_weights
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Execution, Settings, SweepOptions, as_typed, flatten, validated
from cl_sweeps.store.layout import Run, run_folder

METHODS = ("ncm", "ridge", "ranpac", "fecam", "slda", "er", "derpp", "icarl", "icf", "ider", "best")
ADDONS = ("none", "icf", "ider")
MEMORIES = (None, "reservoir", "balanced", "greedy", "per_class", "shrinking", "herding", "herding_per_class")

# What may be given beside start_from. Any other setting must be as it was.
OF_STEPS = ("epochs", "lr", "batch_size", "replay_size", "updates_per_batch", "eval_steps", "eval_images", "optimizer")
OF_NEW_DATA = ("start_from", "data", "tasks", "class_order", "validation")
OF_COMMAND = (*Execution.model_fields, *SweepOptions.model_fields, "hydra", "inputs", "study", "experiment")
# The new data is used whole, and split by its classes, whatever the first run did with its own.
WHOLE_NEW_DATA = {
    "joint": False,
    "gcil": None,
    "keep": 1,
    "keep_per_class": None,
    "scenario": "classes",
    "domains": None,
    "domain_order": None,
}


def obstacle(settings: Mapping[str, Any], origin: Origin) -> str | None:
    """Why a run with these settings cannot be continued."""
    if settings["method"] not in METHODS:
        return f"method={settings['method']} cannot be continued. These can: {', '.join(METHODS)}"
    if settings["addon"] not in ADDONS:
        return f"addon={settings['addon']} cannot be continued"
    for name, spec in settings["strategies"].items():
        if "." in spec["_target_"] or f"strategies.{name}._target_" in origin.departures:
            return f"strategies.{name} is not one of its method's own, and cannot be continued"
    if settings["memory"] not in MEMORIES:
        return f"memory={settings['memory']} cannot be continued"
    if settings["stream"].get("domains"):
        return f"benchmark={settings['benchmark']} moves the pixels of its images, so it cannot be continued"
    return None


@dataclass(frozen=True)
class Parent:
    run: Run
    result: dict[str, Any]

    @classmethod
    def at(cls, path: str) -> "Parent":
        run = Run(run_folder(path))
        if not run.finished:
            state = "is not finished. Repeat its command first" if run.has("run") else "is not a run's folder"
            raise SettingError(f"start_from={path} {state}. A finished run is a folder under <store>/runs.")
        parent = cls(run, run.result())
        if reason := obstacle(parent.result["settings"], Origin(**parent.result["origin"])):
            raise SettingError(f"start_from={path}: {reason}.")
        for file in (run.weights, run.continuation):
            if not file.exists():
                raise SettingError(
                    f"start_from={path} has no {file.name}: it was pruned, or trained by a release before 0.3.0. "
                    "Repeat its command with force=true."
                )
        return parent

    @property
    def earlier(self) -> Earlier:
        """Without its memory, which only training needs."""
        return Earlier(self.result["classes"], self.result["task_classes"], np.zeros(0, dtype=np.int64), 0)

    def encoder(self) -> Card | None:
        """Its encoder, whose weights are put in the cache if this machine has not met them."""
        if not self.result.get("encoder"):
            return None
        card = Card(**self.result["encoder"])
        cached, stored = cached_weights(card.weights), stored_weights(card, self.run.folder.parents[1])
        if not (cached.exists() or stored.exists()):
            raise SettingError(
                f"start_from needs the weights of encoder={card.name}, and {stored} is missing. "
                "Copy the whole store, with its encoders folder."
            )
        copy_weights(stored, cached)
        return card

    def inherited(self, job: Composed) -> tuple[Settings, Origin, list[str]]:
        """The continued run's settings and their origin, and the given settings that have no effect on it."""
        overrides = (
            job.overrides if "method" in given_settings(job) else [*job.overrides, f"method={self.result['method']}"]
        )
        own = make_settings(job.composer.compose(overrides))[0].plain()
        idle = ["data.image_size (new images get the run's own size)"] if job.config.data.image_size else []
        values = validated(Settings, self.result["settings"]).plain()
        changed = []
        for name in given_settings(job):
            section = name.partition(".")[0]
            if section in (*OF_NEW_DATA, *OF_COMMAND):
                continue
            if section in OF_STEPS and not self.has_use_for(name):
                idle.append(name)
            elif section in OF_STEPS or name == "precision" or (name == "buffer" and self.has_room_for(job)):
                if take_over(values, name, job):
                    changed.append(name)
            else:
                self.require_same(name, own, job)
        values |= {
            "benchmark": "custom",
            "start_from": self.result["name"].rpartition("-seed")[0],
            "drop_last": False,
            "even_batches": True,
            "stream": own["stream"] | {"tasks": job.config.tasks or 1, **WHOLE_NEW_DATA},
        }
        origin = Origin(**self.result["origin"])
        kept = [name for name in origin.departures if not name.startswith((*OF_NEW_DATA, "benchmark.", "scale."))]
        named = [*kept, *(name for name in changed if name not in ("buffer", "precision")), "start_from"]
        origin = origin.model_copy(update={"departures": list(dict.fromkeys(named)), "follows_seed": {}})
        return validated(Settings, values), origin, idle

    def has_use_for(self, name: str) -> bool:
        if name == "replay_size":
            return self.result["settings"]["replay_size"] is not None
        return self.result["steps"] > 0

    def has_room_for(self, job: Composed) -> bool:
        """A memory may grow, as more classes may need it to."""
        buffer = self.result["buffer"]
        return buffer is not None and (job.config.buffer is None or job.config.buffer >= buffer)

    def require_same(self, name: str, own: dict[str, Any], job: Composed) -> None:
        config, before = job.config, as_typed(self.result["settings"])
        now = as_typed(own) | {"buffer": config.buffer, "lambda": config.weight, "memory": config.memory}
        now |= {"preprocess": config.preprocess, "encoder_size": config.encoder_size}
        if name == "backbone":
            name = "backbone._target_"
        if name in ("encoder", "encoder_architecture") and config.encoder and self.result.get("encoder"):
            card = choose(config.encoder, config.encoder_architecture, before["encoder_size"], before["preprocess"])
            same = card.weights == self.result["pretrained"]
        elif name == "scenario":
            same = config.scenario != "domains"
        else:
            same = (name, now.get(name)) in (("benchmark", "custom"), (name, before.get(name)))
            same &= name in now or name in before
        if not same:
            had = f"It has {name}={before[name]}. " if before.get(name) is not None and name != "scenario" else ""
            raise SettingError(
                f"{name} cannot be set with start_from, which keeps the run's own model and method. {had}Leave it out."
            )


def given_settings(job: Composed) -> list[str]:
    """The names of those that were typed, or that one of the user's files sets."""
    usual, files = job.composer.load([]), job.composer.files_alone(job.overrides)
    defaults = dict(flatten(usual.written))
    in_files = [
        name
        for name, value in flatten(files.written)
        if name.partition(".")[0] not in (*GROUPS, "strategies") and value != defaults.get(name)
    ]
    chosen = [group for group in ("method", "addon", "benchmark") if files.choices[group] != usual.choices[group]]
    typed = [key_of(override) for override in (*job.overrides, *job.unused) if override != "backbone=head"]
    return list(dict.fromkeys([*chosen, *typed, *in_files]))


def take_over(values: dict[str, Any], name: str, job: Composed) -> bool:
    """Put a given setting among the inherited values. False if that changes nothing."""
    if name.startswith("optimizer"):
        given = {"optimizer": values["optimizer"] | job.config.optimizer.model_dump(exclude_none=True)}
    else:
        value = getattr(job.config, name)
        given = {} if value in (None, "auto") else {name: value}
    differs = any(values[key] != value for key, value in given.items())
    values |= given
    return differs
