"""Plain versions of the usual losses, and the comparison of a step's terms with their equations."""

import torch

from cl_sweeps.training.update import Update


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def cross_entropy(logits, labels, columns=range(10)):
    """With the softmax taken over `columns` alone."""
    return mean(
        sum(row[column].exp() for column in columns).log() - row[label]
        for row, label in zip(logits, labels, strict=True)
    )


def squared_error(logits, targets):
    return mean((row - target).square().sum() / len(row) for row, target in zip(logits, targets, strict=True))


def supcon(embeddings, labels, temperature):
    unit = [row / row.norm() for row in embeddings]
    losses = []
    for i, anchor in enumerate(unit):
        others = {k: torch.exp(anchor @ row / temperature) for k, row in enumerate(unit) if k != i}
        total = sum(others.values())
        losses.append(-mean(torch.log(value / total) for k, value in others.items() if labels[k] == labels[i]))
    return mean(losses)


def assert_terms(step, student, expected):
    """Run the step's terms. `expected` has their weighted values, computed with `student`, a copy of the network."""
    Update(step.planned_by).backward(step)
    assert all(value > 0 for value in expected.values())
    torch.testing.assert_close(step.losses, expected)
    sum(expected.values()).backward()
    ours, plain = (torch.cat([p.grad.flatten() for p in network.parameters()]) for network in (step.network, student))
    assert (ours - plain).norm() < 1e-4 * plain.norm()


def take_step(step):
    """Train on a step from `helpers.planned_step`, which keeps its batches."""
    Update(step.planned_by)(step.row.values, step.shape)
