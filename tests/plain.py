"""Slow, obvious versions of what the strategies do with gradients, to test them against."""

import copy

import torch
from helpers import planned_step
from torch.nn import functional as F

from cl_sweeps.training.update import Update


def joined(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors]).double()


def plain_gradient(network, batch):
    """Of a batch's cross-entropy, on a copy of the network."""
    network = copy.deepcopy(network)
    network.zero_grad()
    F.cross_entropy(network(batch.images), batch.labels).backward()
    return joined(parameter.grad for parameter in network.parameters())


def applied_gradient(learner, position=0):
    """Take the SGD step of `planned_step`, and return the gradient that moved the weights."""
    before, lr = joined(learner.network.parameters()), planned_step(learner, position)["lr"]
    table, shapes = learner.make_plan(1).pack(learner.device)
    Update(learner)(table[position], shapes[position])
    return (before - joined(learner.network.parameters())) / lr


def by_parameter(vector, network):
    """A strategy's flat buffer, in the order of `joined`."""
    parameters = list(network.parameters())
    parts = vector.split([parameter.numel() for parameter in parameters])
    return joined(
        part.view(len(like), *like.shape[2:], -1).movedim(3, 1) if like.ndim == 4 else part
        for part, like in zip(parts, parameters, strict=True)
    )


def assert_near(found, expected, tolerance=1e-4):
    assert expected.norm() > 0 and (found - expected).norm() <= tolerance * expected.norm()
