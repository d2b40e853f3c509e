"""Class means of unit-length features, for the strategies that keep or predict by them."""

from torch import Tensor
from torch.nn import functional as F


def class_means(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """(classes, d): the mean of each class's unit-length features, itself of unit length; zero for an absent class."""
    membership = F.one_hot(labels, classes).T.to(features.dtype)  # a product is deterministic on CUDA; index_add is not
    return F.normalize(membership @ F.normalize(features))
