"""The names under which methods and benchmarks are published."""

from collections.abc import Mapping
from functools import cache

import yaml

from cl_sweeps.config.composer import CONF


@cache
def shipped_names() -> dict[str, dict[str, str]]:
    return yaml.safe_load((CONF / "names.yaml").read_bytes())


def published_name(method: str, own: Mapping[str, str] | None = None) -> str:
    """For "derpp", "DER++", and for "er+icf", "ER + ICF". The user's `own` names come first."""
    own = own or {}
    if method in own:
        return own[method]
    base, plus, addon = method.partition("+")
    if plus:
        return f"{published_name(base, own)} + {own.get(addon) or shipped_names()['addons'].get(addon, addon)}"
    return shipped_names()["methods"].get(method, method)


def benchmark_name(benchmark: str, own: Mapping[str, str]) -> str:
    return own.get(benchmark) or shipped_names()["benchmarks"].get(benchmark, benchmark)
