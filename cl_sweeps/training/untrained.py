"""Find a strategy's parameters that get a gradient, but that no optimiser updates."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from cl_sweeps.backbones.network import Network
from cl_sweeps.errors import TrainingError
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.optimizers import parameters_of


def layers_parameters(value: Any, path: str) -> Iterator[tuple[str, Tensor]]:
    """Those of all layers inside a value. A copy of the network is left out: it is a teacher, even if not frozen."""
    if isinstance(value, nn.Module) and not isinstance(value, Network):
        yield from value.named_parameters(path, recurse=False)
        for name, child in value.named_children():
            yield from layers_parameters(child, f"{path}.{name}")
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from layers_parameters(item, f"{path}[{key!r}]")


def refuse_untrained(learner: MethodLearner) -> None:
    """Call it between steps. An optimiser clears the gradients that it has used, so any that is left was not used."""
    candidates: dict[str, Tensor] = dict(learner.network.named_parameters("network"))
    optimizers = list(learner.task_optimizers)
    for strategy in learner.strategies:
        path = f"strategies.{strategy.name}"
        candidates.update(layers_parameters(strategy, path))
        for name, value in vars(strategy).items():
            if isinstance(value, Optimizer):  # the strategy may step it by itself
                optimizers.append(value)
            elif isinstance(value, Tensor):
                candidates[f"{path}.{name}"] = value
            elif name != "_modules":
                candidates.update(layers_parameters(value, f"{path}.{name}"))
    trained = {parameter for optimizer in optimizers for parameter in parameters_of(optimizer)}
    for name, tensor in candidates.items():
        if tensor in trained or not (tensor.requires_grad and tensor.is_leaf):
            continue
        if tensor.grad is not None and tensor.grad.any():
            raise TrainingError(
                f"{name} gets a gradient, but no optimiser has it, so it is not trained. Make it in build(), "
                "as a layer, an nn.ModuleList or an nn.Parameter; or freeze it with requires_grad_(False)"
            )
