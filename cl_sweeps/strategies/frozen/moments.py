"""Class means and scatter matrices that grow task by task, whether classes are new or recur."""

import torch
from torch import Tensor


def merge_class(mean: Tensor, rows: Tensor, count: int) -> Tensor:
    """Update a class's `mean` in place with new `rows`, which bring it to `count` images.

    Returns deviations D such that DᵀD is what the class's scatter matrix, Σ (z − μ)(z − μ)ᵀ, gains (Chan et al., 1979).
    """
    share = len(rows) / count
    new_mean = rows.mean(dim=0)
    shift = new_mean - mean
    mean += share * shift
    return rows - new_mean + (1 - share) ** 0.5 * shift


def merge_classes(means: Tensor, rows: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    """`merge_class` for each class among the labels."""
    present = labels.unique().tolist()
    return torch.cat([merge_class(means[label], rows[labels == label], int(counts[label])) for label in present])
