"""What each loss term's gradient is doing, measured on a few of the real steps without changing them."""

from contextlib import suppress

import torch
from torch import Tensor, nn

from cl_sweeps.training.step import EmptyBatch, Step

# Steps between probes. A probe costs one more backward pass per term; under CUDA graphs it also runs eagerly.
PROBE_EVERY = {"cpu": 200, "cuda": 2000}


def unit_gradient(loss: Tensor, parameters: list[nn.Parameter]) -> tuple[Tensor, Tensor]:
    """The flat gradient scaled to length 1, and its length."""
    parts = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
    flat = loss.new_empty(sum(part.numel() for part in parts))
    for place, part in zip(flat.split([part.numel() for part in parts]), parts, strict=True):
        place.view(part.shape).copy_(part)
    norm = (flat @ flat).sqrt()
    return flat.div_(norm.clamp(min=1e-30)), norm


def probe_step(step: Step) -> dict[str, Tensor]:
    """Each weighted term's gradient norm over the network, its cosine with that of `ce`, and the strategies' own."""
    parameters = [parameter for parameter in step.network.parameters() if parameter.requires_grad]
    found = {}
    reference = None
    for name, loss in step.losses.items():
        if not loss.requires_grad:
            continue
        direction, found[f"grad_norm/{name}"] = unit_gradient(loss, parameters)
        if name == "ce":
            reference = direction
        elif reference is not None:
            found[f"grad_cosine/{name}"] = direction @ reference
        del direction  # a probe is the run's peak in memory
    with torch.no_grad():
        for strategy in step.learner.strategies:
            with suppress(EmptyBatch):
                found |= {f"diagnostic/{name}": value for name, value in strategy.probe(step).items()}
    return found
