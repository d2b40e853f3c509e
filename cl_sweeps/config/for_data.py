"""The settings that can be settled only once the data is known."""

from collections.abc import Sequence
from typing import Any

from cl_sweeps.config.composer import Composed, Composer
from cl_sweeps.config.schema import suggest
from cl_sweeps.data.images import Images, plain_name
from cl_sweeps.data.readers.names import some
from cl_sweeps.data.scenarios.given_domains import training_domains
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Stream


def settled_stream(stream: Stream, images: Images, composer: Composer) -> tuple[Stream, list[str]]:
    """The stream with its defaults in place of what has no effect on this data, and the names of those settings."""
    changes: dict[str, Any] = {}
    idle = []
    if stream.validation and images.validation_count:
        changes["validation"] = "given"
        if stream.validation != "given":
            idle.append("The share in validation (the data's own validation images are used)")
    elif stream.validation == "given":
        raise SettingError("validation=given needs data with validation images. Give a share, as in validation=0.1.")
    unused = ["test_share"] if images.test_count else []
    if images.test_count and (images.validation_count or not stream.validation):
        unused.append("split_seed")
    for name in unused:
        default = composer.load([]).written["data"][name]
        if getattr(stream, name) != default:
            changes[name] = default
            idle.append(f"data.{name} (the data has its own split)")
    return stream.model_copy(update=changes), idle


def class_numbers(order: Sequence[int | str], classes: list[str]) -> list[int] | None:
    """A listed class order as numbers; None if it is label order. Numbers that are no positions are read as names."""
    positions = list(range(len(classes)))
    names = [plain_name(str(item)) for item in order]
    if set(order) == set(positions) and len(order) == len(classes):
        numbers = [int(item) for item in order]
    elif sorted(names) == sorted(classes):
        position = {name: i for i, name in enumerate(classes)}
        numbers = [position[name] for name in names]
    elif unknown := [item for item in order if isinstance(item, str) and plain_name(item) not in classes]:
        raise SettingError(f"class_order: the data has no class {unknown[0]!r}.{suggest(unknown[0], classes)}")
    else:
        raise SettingError(f"class_order must list each class once, by its name or from 0 to {len(classes) - 1}.")
    return None if numbers == positions else numbers


def settled_domains(stream: Stream, images: Images, job: Composed) -> tuple[Stream, list[str]]:
    """As `settled_stream`, for the settings whose meaning depends on `scenario`."""
    changes: dict[str, Any] = {}
    idle = []
    if stream.scenario == "classes":
        if stream.domains is not None:
            raise SettingError("benchmark.domains makes domains, which scenario=classes lacks. Use scenario=domains.")
        if stream.domain_order is not None:
            idle.append("domain_order (it is for scenario=domains)")
        return stream.model_copy(update={"domain_order": None}), idle

    if stream.gcil is not None:
        raise SettingError("benchmark.gcil draws each task's classes, so it cannot go with scenario=domains.")
    if not isinstance(stream.tasks, int):
        raise SettingError(f"tasks={stream.tasks} counts classes, but each domain has them all. Give a number.")
    if job.config.class_order is not None:
        changes["class_order"] = None
        idle.append("class_order (every task has all the classes; see domain_order)")
    if stream.domains is not None:
        if stream.domain_order == list(range(stream.tasks)):
            changes["domain_order"] = None
        return stream.model_copy(update=changes), idle

    defaults = job.composer.load([]).written
    names = order = training_domains(images)
    if isinstance(stream.domain_order, list):
        order = listed_domains(stream.domain_order, names)
        changes["domain_order"] = None if order == names else order
    if job.config.tasks is None and stream.tasks == defaults["benchmark"]["tasks"]:
        changes["tasks"] = len(order)
    elif stream.tasks > len(order):
        raise SettingError(
            f"tasks={stream.tasks} is more than the {len(order)} domains to train on. Each domain is one task, "
            "so leave tasks= out, or give fewer to take the first ones."
        )
    if len(order) < len(names):  # whole domains are tested
        for name in ["test_share"] if stream.validation else ["test_share", "split_seed"]:
            if getattr(stream, name) != defaults["data"][name]:
                changes[name] = defaults["data"][name]
                idle.append(f"data.{name} (the domains that domain_order leaves out are tested)")
    return stream.model_copy(update=changes), idle


def listed_domains(order: Sequence[int | str], domains: list[str]) -> list[str]:
    """A listed domain order as names. Numbers are positions, unless some domain's name is a number."""
    names = [plain_name(str(item)) for item in order]
    if set(order) <= set(range(len(domains))) and not any(name.isdigit() for name in domains):
        names = [domains[int(item)] for item in order]
    if unknown := [name for name in names if name not in domains]:
        raise SettingError(
            f"domain_order: the data has no domain {unknown[0]!r} with training images.{suggest(unknown[0], domains)} "
            f"It has {some(domains, 12)}."
        )
    if not names or len(set(names)) < len(names):
        raise SettingError("domain_order must list each domain to train on once, by its name or its number from 0.")
    return names
