"""Class means of unit-length features, for the strategies that keep or predict by them."""

from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.backbones.network import Network
from cl_sweeps.training.learner import Learner


def class_means(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """(classes, d): the mean of each class's unit-length features, itself of unit length; zero for an absent class."""
    membership = F.one_hot(labels, classes).T.to(features.dtype)  # a product is deterministic on CUDA; index_add is not
    return F.normalize(membership @ F.normalize(features))


def memory_means(learner: Learner, network: Network) -> Tensor:
    """The class means of the stored images."""
    items = learner.memory.items
    return class_means(learner.features(items, network), learner.labels[items], network.classes)
