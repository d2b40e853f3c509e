"""The task loop: a DataLoader, one optimiser step for each batch, and every test set so far after each task."""

import time
from statistics import fmean, median

import torch
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from benchmarks.baseline import Images, Outcome, Problem
from benchmarks.plain.methods import METHODS, Method

# Workers are started anew for each pass. The papers spread that cost over 63 to 313 batches; a shorter pass would be
# slowed by it, so it is read in the main process.
FEWEST_BATCHES_FOR_WORKERS = 40


def useful_workers(workers: int, pictures: Images, batch_size: int) -> int:
    return workers if len(pictures) >= FEWEST_BATCHES_FOR_WORKERS * batch_size else 0


def train(problem: Problem) -> Outcome:
    settings = problem.settings
    method = METHODS[settings.method](problem)
    optimizer = problem.optimizer(method.network)
    outcome = Outcome()
    for task in problem.scenario.tasks:
        if settings.optimizer.restart:
            optimizer = problem.optimizer(method.network)
        pictures = problem.pictures(method.train_indices(task), augment=True, originals=method.streams_to_memory)
        loader = DataLoader(
            pictures,
            settings.batch_size,
            shuffle=True,
            drop_last=settings.drop_last,
            num_workers=useful_workers(method.workers, pictures, settings.batch_size),
            pin_memory=method.pin_memory and problem.device.type == "cuda",
        )
        times = [seconds for _ in range(settings.epochs) for seconds in train_epoch(method, optimizer, loader)]
        outcome.steps += len(times)
        outcome.step_seconds.append(median(times))
        method.end_task(task)
        started = time.perf_counter()
        outcome.final_accuracy = fmean(accuracy(method, problem.test_set(test_set)) for test_set in task.test_sets)
        outcome.eval_seconds += time.perf_counter() - started
    return outcome


def train_epoch(method: Method, optimizer: Optimizer, loader: DataLoader) -> list[float]:
    """Returns the seconds of each step, its wait for data included."""
    method.network.train()
    times, clock = [], time.perf_counter()
    for batch in loader:
        images, labels, *originals = (column.to(method.problem.device) for column in batch)
        optimizer.zero_grad()
        loss = method.loss(images, labels)
        loss.backward()
        optimizer.step()
        if method.streams_to_memory:
            method.memory.offer(*originals, labels, *method.stored)
        loss.item()  # the papers' code logs each step's loss
        previous, clock = clock, time.perf_counter()
        times.append(clock - previous)
    return times


@torch.no_grad()
def accuracy(method: Method, pictures: Images) -> float:
    method.network.eval()
    size, device = method.test_batch_size, method.problem.device
    correct = 0
    for images, labels in DataLoader(pictures, size, num_workers=useful_workers(method.test_workers, pictures, size)):
        correct += (method.network(images.to(device)).argmax(dim=1) == labels.to(device)).sum().item()
    return 100 * correct / len(pictures)
