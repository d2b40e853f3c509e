"""What each loss term's gradient is doing, measured on a few of the real steps without changing them."""

from contextlib import suppress

import torch
from torch import Tensor

from cl_sweeps.training.step import EmptyBatch, Step

# Steps between probes. A probe costs one more backward pass per term; under CUDA graphs it also runs eagerly.
PROBE_EVERY = {"cpu": 200, "cuda": 2000}


def probe_step(step: Step) -> dict[str, Tensor]:
    """Each weighted term's gradient norm over the network, its cosine with that of `ce`, and the strategies' own."""
    parameters = [parameter for parameter in step.network.parameters() if parameter.requires_grad]
    found = {}
    reference = None
    for name, loss in step.losses.items():
        if not loss.requires_grad:
            continue
        parts = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts])
        found[f"grad_norm/{name}"] = norm = gradient.square().sum().sqrt()
        if name == "ce":
            reference = gradient / norm.clamp(min=1e-30)
        elif reference is not None:
            found[f"grad_cosine/{name}"] = (gradient * reference).sum() / norm.clamp(min=1e-30)
    with torch.no_grad():
        for strategy in step.learner.strategies:
            with suppress(EmptyBatch):
                found |= {f"diagnostic/{name}": value for name, value in strategy.probe(step).items()}
    return found
