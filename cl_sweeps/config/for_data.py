"""The settings that can be settled only once the data is known."""

from collections.abc import Sequence
from typing import Any

from cl_sweeps.config.composer import Composer
from cl_sweeps.config.schema import suggest
from cl_sweeps.data.images import Images, plain_name
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Stream


def settled_stream(stream: Stream, images: Images, composer: Composer) -> tuple[Stream, list[str]]:
    """The stream with its defaults in place of what has no effect on this data, and the names of those settings."""
    changes: dict[str, Any] = {}
    idle = []
    if stream.domains is not None and stream.scenario != "domains":
        raise SettingError(
            "scenario=classes does not suit benchmark.domains, which makes domains. Use scenario=domains."
        )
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
