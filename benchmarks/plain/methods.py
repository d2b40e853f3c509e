"""Each method's loss, computed with the passes that its authors' code makes."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader

from benchmarks.baseline import Problem
from benchmarks.networks import Classifier
from benchmarks.plain.memory import Reservoir
from cl_sweeps.data.scenarios.scenario import Task


class Method:
    """The loaders' settings are those of the IDER code and of the Mammoth version that it builds on."""

    workers = 4
    test_workers = 4
    test_batch_size = 32
    pin_memory = False
    streams_to_memory = True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.network = problem.network().to(problem.device)
        self.memory = Reservoir(problem)
        self.stored: list[Tensor] = []  # what the last step gives the memory, besides images and labels
        if problem.scenario.pixel_table is not None:  # Mammoth's fastest setting on a CPU, and its test batches
            self.workers = self.test_workers = 0
            self.test_batch_size = problem.settings.batch_size

    def train_indices(self, task: Task) -> np.ndarray:
        return task.train

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def end_task(self, task: Task) -> None:
        pass


class Icf(Method):
    workers = 2
    test_workers = 0
    test_batch_size = 256
    pin_memory = True
    streams_to_memory = False

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.kept: list[np.ndarray] = []
        self.centroids: list[Tensor] = []

    def features(self, images: Tensor) -> Tensor:
        return self.network.second(self.network.first(images))

    def train_indices(self, task: Task) -> np.ndarray:
        return np.concatenate([task.train, *self.kept])

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        features = self.features(images)
        loss = F.cross_entropy(self.network.head(features), labels)
        if self.centroids:
            unit = F.normalize(features)
            distance = sum((unit - centroid).norm(dim=1).mean() for centroid in self.centroids) / len(self.centroids)
            loss = loss - self.problem.strategy("icf")["weight"] * distance
        return loss

    @torch.no_grad()
    def end_task(self, task: Task) -> None:
        problem = self.problem
        self.network.eval()
        loader = DataLoader(problem.pictures(task.train, augment=False), self.test_batch_size)
        unit = torch.cat([F.normalize(self.features(images.to(problem.device))) for images, _ in loader])
        for label in range(task.current.start, task.current.stop):
            own = problem.scenario.labels[task.train] == label
            self.centroids.append(F.normalize(unit[own].mean(dim=0), dim=0))
            self.kept.append(np.random.permutation(task.train[own])[: self.memory.capacity // problem.classes])


class Er(Method):
    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        if self.memory:
            old_images, old_labels = self.memory.draw()
            images, labels = torch.cat([images, old_images]), torch.cat([labels, old_labels])
        return F.cross_entropy(self.network(images), labels)


def derpp_weights(problem: Problem) -> tuple[float, float]:
    """α, of the stored logits, and β, of the stored labels."""
    return problem.strategy("dark")["weight"], problem.strategy("replay")["weight"]


class Derpp(Method):
    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        logits = self.network(images)
        self.stored = [logits.detach()]
        loss = F.cross_entropy(logits, labels)
        if self.memory:
            alpha, beta = derpp_weights(self.problem)
            old_images, _, old_logits = self.memory.draw()
            loss = loss + alpha * F.mse_loss(self.network(old_images), old_logits)
            old_images, old_labels, _ = self.memory.draw()
            loss = loss + beta * F.cross_entropy(self.network(old_images), old_labels)
        return loss


class Ider(Method):
    """Like the released step, this passes the current batch twice and computes the old network's weight gradients."""

    teacher: Classifier | None = None

    def both_passes(self, images: Tensor, labels: Tensor) -> Tensor:
        hidden = self.network.first(images)
        first = self.network.finish(hidden)
        second = self.network.finish(hidden, first.softmax(dim=1))
        return F.cross_entropy(first, labels) + F.cross_entropy(second, labels)

    def distillation(self, teacher: Classifier, images: Tensor) -> Tensor:
        logits = self.network(images)
        return F.mse_loss(logits, teacher(images, logits.softmax(dim=1)))

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        supervised, distilled = map(self.problem.strategy, ("idempotence", "idempotent_distillation"))
        loss = supervised["weight"] * self.both_passes(images, labels)
        if self.teacher is not None:
            loss = loss + distilled["weight"] * distilled["current_ratio"] * self.distillation(self.teacher, images)
        if self.memory:
            loss = loss + supervised["replay_weight"] * self.both_passes(*self.memory.draw())
            if self.teacher is not None:
                loss = loss + distilled["weight"] * self.distillation(self.teacher, self.memory.draw()[0])
        return loss

    def end_task(self, task: Task) -> None:
        self.teacher = copy.deepcopy(self.network)  # in train mode


METHODS: dict[str, type[Method]] = {"icf": Icf, "er": Er, "derpp": Derpp, "ider": Ider}
