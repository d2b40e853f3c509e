"""A retrieval rule of your own. MIR (Aljundi et al., NeurIPS 2019) replays the images that the next update would hurt.

    score(x) = CE(f(x; θ − lr·∇CE(stream batch)), y) − CE(f(x; θ), y)

Departure: the virtual step and the scores use BatchNorm's running statistics.
"""

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F

from cl_sweeps import Retrieval, Step


class MaximallyInterfered(Retrieval):
    def score(self, step: Step) -> Tensor:
        network, stream, candidates = step.network, step.forward("stream"), step.batch("candidates")
        weights = dict(network.named_parameters())
        loss = F.cross_entropy(stream.logits, stream.labels)
        gradients = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
        with torch.no_grad():
            moved = {
                name: weights[name] - step["lr"] * gradient for name, gradient in zip(weights, gradients, strict=True)
            }
            before = network(candidates.images)
            after = functional_call(network, moved, candidates.images)
        labels = candidates.labels
        return F.cross_entropy(after, labels, reduction="none") - F.cross_entropy(before, labels, reduction="none")
