"""What each loss term's gradient is doing, measured on a few of the real steps without changing them."""

from contextlib import suppress

import torch
from torch import Tensor, nn

from cl_sweeps.training.logged import finite_numbers
from cl_sweeps.training.step import EmptyBatch, Step
from cl_sweeps.training.strategy import Strategy

# Steps between probes. A probe costs one more backward pass per term; under CUDA graphs it also runs eagerly.
PROBE_EVERY = {"cpu": 200, "cuda": 2000}
LEAST_PROBED_TASKS = 10


def probed_steps(every: int, steps: int, task: int, tasks: int) -> range:
    """Which of a task's `steps` are probed. A task that is shorter than `every` is probed in its middle.

    Of many such tasks, only some are: evenly spaced ones, counted back from the last.
    """
    if not every or not steps:
        return range(0)
    spacing = max(1, min(every // steps, tasks // LEAST_PROBED_TASKS))
    return range(0) if (tasks - task) % spacing else range(min(every, steps) // 2, steps, every)


def unit_gradient(loss: Tensor, parameters: list[nn.Parameter]) -> tuple[Tensor, Tensor]:
    """The flat gradient scaled to length 1, and its length."""
    parts = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
    flat = loss.new_empty(sum(part.numel() for part in parts))
    for place, part in zip(flat.split([part.numel() for part in parts]), parts, strict=True):
        place.view(part.shape).copy_(part)
    norm = (flat @ flat).sqrt()
    return flat.div_(norm.clamp(min=1e-30)), norm


def probe_gradients(step: Step) -> dict[str, Tensor]:
    """Each weighted term's gradient norm over the network, and its cosine with that of `ce`."""
    parameters = [parameter for parameter in step.network.parameters() if parameter.requires_grad]
    found = {}
    reference = None
    for name, loss in step.losses.items():
        if not loss.requires_grad or not parameters:
            continue
        direction, found[f"grad_norm/{name}"] = unit_gradient(loss, parameters)
        if name == "ce":
            reference = direction
        elif reference is not None:
            found[f"grad_cosine/{name}"] = direction @ reference
        del direction  # a probe is the run's peak in memory
    return found


def probe_strategies(step: Step, strategies: list[Strategy]) -> dict[str, float]:
    found: dict[str, float] = {}
    for strategy in strategies:
        if type(strategy).probe is not Strategy.probe:
            with torch.no_grad(), step.leaving_no_trace(), suppress(EmptyBatch):
                found |= finite_numbers(strategy.probe(step), f"probe of strategies.{strategy.name}")
    return {f"diagnostic/{name}": value for name, value in found.items()}
