"""What every baseline shares: it reads the product's resolved jobs as JSON, trains each, and writes the outcomes."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from torch.optim import SGD, Adam, Optimizer
from torch.utils.data import Dataset
from torchvision import transforms
from torchvision.transforms.functional import to_tensor

from benchmarks.networks import Classifier
from cl_sweeps.data.cache import load
from cl_sweeps.data.levels import prepare
from cl_sweeps.data.scenarios.scenario import HeldOutSet, make_scenario
from cl_sweeps.encoders.card import Card
from cl_sweeps.settings import Settings, Source

Transform = Callable[[Image.Image], Tensor]


@dataclass
class Outcome:
    """One run of a baseline."""

    final_accuracy: float = 0.0
    steps: int = 0
    seconds: float = 0.0
    eval_seconds: float = 0.0
    step_seconds: list[float] = field(default_factory=list)  # each task's median, where the baseline times its steps
    method: str = ""
    encoded: int = 0  # images that went through a frozen encoder
    encoder_seconds: float = 0.0  # the part of `seconds` that loading it and those passes took


class Pictures(Dataset):
    """Images served one at a time through PIL, as torchvision's data sets serve them."""

    def __init__(self, pixels: np.ndarray, targets: np.ndarray, transform: Transform, *, originals: bool) -> None:
        self.pixels = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
        self.targets = targets.tolist()
        self.transform = transform
        self.originals = originals  # also serve the un-augmented image, for the memory

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image = Image.fromarray(self.pixels[index])
        item = (self.transform(image), self.targets[index])
        return (*item, to_tensor(image)) if self.originals else item


class MovedPictures(Dataset):
    """One domain of Permuted or Rotated MNIST. As in Mammoth, an image's pixels are moved each time that it is read."""

    def __init__(self, pictures: Pictures, places: np.ndarray, *, originals: bool) -> None:
        self.pictures = pictures
        self.targets = pictures.targets
        self.places = torch.from_numpy(places)
        self.originals = originals

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image, target = self.pictures[index]
        moved = F.pad(image.flatten(1), (0, 1))[:, self.places].view_as(image)
        return (moved, target, moved) if self.originals else (moved, target)


Images = Pictures | MovedPictures


class Problem:
    """A product job's data, architecture and optimiser, with none of the product's ways of training."""

    def __init__(self, job: dict[str, Any]) -> None:
        self.settings = settings = Settings(**job["settings"])
        self.device = torch.device(job["execution"]["device"])
        self.encoder = Card(**job["encoder"]) if job["encoder"] else None
        self.dataset = load(Source(**job["source"]))
        self.scenario = make_scenario(self.dataset, settings.stream)
        self.classes = len(self.scenario.classes)
        self.shape = self.dataset.pixels.shape[1:]
        options = settings.transform
        self.prepared = prepare(self.dataset, self.scenario.held_out)
        normalise = transforms.Normalize(options.mean or self.prepared.mean, options.std or self.prepared.std)
        crop = [transforms.RandomCrop(self.shape[:2], padding=options.pad)] if options.pad else []
        flip = [transforms.RandomHorizontalFlip()] if options.flip else []
        self.augment = transforms.Compose([*crop, *flip, transforms.ToTensor(), normalise])
        self.normalise = transforms.Compose([transforms.ToTensor(), normalise])

    def pictures(self, indices: np.ndarray, *, augment: bool, originals: bool = False) -> Images:
        if self.scenario.pixel_table is not None:  # they are all of one domain, and are not normalised
            domains, rows = np.divmod(indices, len(self.prepared.pixels))
            still = Pictures(self.prepared.pixels[rows], self.scenario.labels[indices], to_tensor, originals=False)
            return MovedPictures(still, self.scenario.pixel_table[domains[0]], originals=originals)
        transform = self.augment if augment else self.normalise
        return Pictures(self.prepared.pixels[indices], self.scenario.labels[indices], transform, originals=originals)

    def test_set(self, held_out: HeldOutSet) -> Images:
        return self.pictures(held_out.images["test"], augment=False)

    def network(self) -> Classifier:
        feedback = "idempotence" in self.settings.strategies
        return Classifier(self.settings.backbone, self.shape, self.classes, feedback=feedback)

    def optimizer(self, network: torch.nn.Module) -> Optimizer:
        options, lr = self.settings.optimizer, self.settings.lr
        if options.name == "adam":
            return Adam(network.parameters(), lr=lr, weight_decay=options.weight_decay)
        return SGD(network.parameters(), lr=lr, momentum=options.momentum, weight_decay=options.weight_decay)

    def strategy(self, name: str) -> dict[str, Any]:
        return self.settings.strategies[name]


def train_job(train: Callable[[Problem], Outcome], job: dict[str, Any]) -> Outcome:
    problem = Problem(job)
    torch.manual_seed(problem.settings.seed)
    np.random.seed(problem.settings.seed)
    started = time.perf_counter()
    outcome = train(problem)
    outcome.seconds = time.perf_counter() - started
    return outcome


def serve(train: Callable[[Problem], Outcome]) -> None:
    """A baseline's command line: the file of jobs to read, and the file of outcomes to write."""
    jobs, outcomes = map(Path, sys.argv[-2:])
    outcomes.write_text(json.dumps([asdict(train_job(train, job)) for job in json.loads(jobs.read_text())]))
