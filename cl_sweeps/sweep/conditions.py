"""Names for conditions: short, but showing every setting in which two of them differ."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

# A setting is named only if those before it leave two conditions with the same name.
FIRST = ("benchmark", "scale", "memory", "epochs", "lr", "batch_size")
LAST = ("data", "code")


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, "" if name == "stream" else f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def show(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def headline(settings: Mapping[str, Any]) -> str:
    """The method with its add-on, lambda and buffer, as in "er+icf lambda=0.1 buffer=200"."""
    method = settings["method"] if settings["addon"] == "none" else f"{settings['method']}+{settings['addon']}"
    return " ".join(
        [method, *(f"{name}={show(settings[name])}" for name in ("lambda", "buffer") if settings[name] is not None)]
    )


def labels(runs: list[Mapping[str, Any]]) -> dict[str, str]:
    """A distinct label for each condition among `run.json` or `result.json` contents."""
    flat = {
        run["condition"]: dict(flatten(run["settings"]), seed=None, data=run["data"][:8], code=run["code"][:8])
        for run in runs
    }
    names = {run["condition"]: headline(run["settings"]) for run in runs}
    rest = sorted({key for settings in flat.values() for key in settings} - {*FIRST, *LAST})
    for key in (*FIRST, *rest, *LAST):
        alike = defaultdict(list)
        for condition, name in names.items():
            alike["" if key in ("benchmark", "scale") else name].append(condition)
        for conditions in alike.values():
            if len({show(flat[condition].get(key)) for condition in conditions}) > 1:
                for condition in conditions:
                    if key in flat[condition]:
                        names[condition] += f" {key.removeprefix('strategies.')}={show(flat[condition][key])}"
    return names
