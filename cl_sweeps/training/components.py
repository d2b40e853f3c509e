"""A run's parts from their `_target_` configuration, with arguments checked against their annotations."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, get_type_hints

from hydra.utils import get_object
from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from torch import nn

from cl_sweeps.backbones.network import Network
from cl_sweeps.backbones.whole import WholeNetwork
from cl_sweeps.data.scenarios.scenario import Scenario
from cl_sweeps.errors import SettingError
from cl_sweeps.memory.base import Memory
from cl_sweeps.parts import path_of, shipped
from cl_sweeps.settings import STRICT, Settings, explain


@lru_cache
def keywords(factory: Callable[..., Any], foreign: bool) -> type[BaseModel]:
    """A model of the keywords that a class or function takes. Only a foreign one's `**kwargs` admit others."""
    function = factory.__init__ if isinstance(factory, type) else factory  # type: ignore[misc]
    parameters = inspect.signature(function).parameters
    try:
        hints = get_type_hints(function, include_extras=True)
    except NameError:  # its module imports them for type checkers only
        hints = {}
    fields: dict[str, Any] = {
        name: (hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in parameters.items()
        if name != "self" and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    is_open = foreign and takes_any and function not in (nn.Module.__init__, object.__init__)
    config = ConfigDict(
        **STRICT, extra="allow" if is_open else "forbid", arbitrary_types_allowed=True, protected_namespaces=()
    )
    return create_model("Keywords", __config__=config, **fields)


def find(target: Any, setting: str) -> Any:
    """The class or function with a shipped name or a dotted path."""
    if not isinstance(target, str):
        raise SettingError(f"{setting} needs a _target_, such as my_module.MyClass.")
    try:
        factory = get_object(path_of(target))
    except (ImportError, ValueError) as error:
        raise SettingError(f"{setting}: {target} could not be imported ({error.__cause__ or error}).") from None
    if not callable(factory):
        raise SettingError(f"{setting}: {target} must name a class or a function.")
    return factory


def create(spec: dict[str, Any], setting: str, *, foreign: bool = False, **offered: Any) -> Any:
    """Call `spec["_target_"]` with the other entries of `spec`, and with those of `offered` that it takes by name."""
    factory = find(spec.get("_target_"), setting)
    model = keywords(factory, foreign)
    arguments = {name: value for name, value in spec.items() if name != "_target_"}
    for name in offered.keys() & model.model_fields.keys():
        if name in arguments:
            raise SettingError(f"{setting}.{name} is set by the run itself. Leave it out.")
        arguments[name] = offered[name]
    try:
        checked = model.model_validate(arguments)
    except ValidationError as error:
        raise explain(error, prefix=f"{setting}.") from None
    return factory(**{name: value for name, value in checked if name in arguments})


def has_own_code(settings: Settings) -> bool:
    specs = settings.backbone, *settings.strategies.values(), *settings.callbacks.values()
    return any(spec["_target_"] not in shipped() for spec in specs)


def make_network(settings: Settings, shape: tuple[int, ...], classes: int) -> Network:
    module = create(settings.backbone, "backbone", foreign=True, shape=shape, classes=classes)
    title = f"the backbone {settings.backbone['_target_']}"
    if not isinstance(module, nn.Module):
        raise SettingError(f"backbone._target_: {title} must be a torch.nn.Module, or a function that returns one.")
    if isinstance(module, Network):
        return module
    return WholeNetwork(module, shape=shape, classes=classes, title=title).train()


def make_memory(settings: Settings, scenario: Scenario) -> Memory:
    memory = Memory()
    if settings.memory is not None:
        policy = find(settings.memory, "memory")
        if not (isinstance(policy, type) and issubclass(policy, Memory)):
            raise SettingError(f"memory={settings.memory} must be a subclass of cl_sweeps.Memory.")
        if not policy.streaming and policy.end_task is Memory.end_task:
            raise SettingError(f"memory={settings.memory} would store nothing: it has neither admit nor end_task.")
        memory = create({**settings.memory_options, "_target_": settings.memory}, "memory_options")
    memory.build(settings.buffer or 0, scenario, settings.epochs)
    return memory
