"""A reservoir of image tensors on the device, written item by item and augmented image by image."""

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from benchmarks.baseline import Problem


class Reservoir:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.capacity = problem.settings.buffer or 0
        self.balanced = problem.settings.memory == "balanced"
        self.offered = 0
        self.columns: list[Tensor] = []  # images, labels, and whatever else the method stores

    def __len__(self) -> int:
        return min(self.offered, self.capacity)

    def offer(self, *columns: Tensor) -> None:
        self.columns = self.columns or [column.new_zeros(self.capacity, *column.shape[1:]) for column in columns]
        for row in range(len(columns[0])):
            slot = self.offered if self.offered < self.capacity else np.random.randint(self.offered + 1)
            if slot < self.capacity:
                if self.balanced and self.offered >= self.capacity:
                    slot = self.slot_of_a_largest_class()
                for stored, column in zip(self.columns, columns, strict=True):
                    stored[slot] = column[row]
            self.offered += 1

    def slot_of_a_largest_class(self) -> int:
        labels = self.columns[1]
        sizes = labels.bincount()[labels]
        return int(np.random.choice((sizes == sizes.max()).nonzero()[:, 0].cpu().numpy()))

    def draw(self) -> list[Tensor]:
        slots = np.random.choice(len(self), min(len(self), self.problem.settings.replay_size or 0), replace=False)
        images, *rest = (column[slots] for column in self.columns)
        if self.problem.scenario.pixel_table is not None:  # these benchmarks have no transform
            return [images, *rest]
        augmented = torch.stack([self.problem.augment(to_pil_image(image)) for image in images.cpu()])
        return [augmented.to(images.device), *rest]
