"""Backbones and strategies from their `_target_` configuration, with arguments checked against their annotations."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, get_type_hints

from hydra.utils import get_object
from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from cl_sweeps.errors import SettingError
from cl_sweeps.parts import path_of
from cl_sweeps.settings import STRICT, explain


@lru_cache
def keywords(factory: Callable[..., Any]) -> type[BaseModel]:
    """A model of the keywords that a class or function takes."""
    function = factory.__init__ if isinstance(factory, type) else factory  # type: ignore[misc]
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {
        name: (hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    config = ConfigDict(**STRICT, extra="forbid", arbitrary_types_allowed=True, protected_namespaces=())
    return create_model("Keywords", __config__=config, **fields)


def create(spec: dict[str, Any], setting: str, **given: Any) -> Any:
    """Call `spec["_target_"]` with the other entries of `spec`, and with `given`."""
    factory = get_object(path_of(spec["_target_"]))
    arguments = {name: value for name, value in spec.items() if name != "_target_"}
    if not callable(factory):
        raise SettingError(f"{setting}._target_={spec['_target_']} must name a class or a function.")
    try:
        return factory(**dict(keywords(factory).model_validate({**arguments, **given})))
    except ValidationError as error:
        raise explain(error, prefix=f"{setting}.") from None
