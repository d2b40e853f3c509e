"""Evaluation during training: each held-out set's accuracy every `eval_steps` steps, and as each task ends."""

import numpy as np

from cl_sweeps.data.scenarios.scenario import HeldOutSet, Task
from cl_sweeps.seeds import generator
from cl_sweeps.settings import Settings
from cl_sweeps.training.device import own_generators
from cl_sweeps.training.evaluation import Evaluation, evaluate
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.progress import Progress


def subset(test_set: HeldOutSet, split: str, settings: Settings) -> np.ndarray:
    """At most `eval_images` of a set's images, in ascending order. The run's seed has no say in them."""
    rng = generator(settings.stream.split_seed, "eval_images", split)
    return np.sort(rng.permutation(test_set.images[split])[: settings.eval_images])


class Subsets:
    """The images of one split that are scored during one task."""

    def __init__(self, task: Task, split: str, settings: Settings) -> None:
        self.sets = [subset(test_set, split, settings) for test_set in task.test_sets]
        self.images = np.unique(np.concatenate(self.sets))


class Curves:
    """Adds points to `progress.curves`, by the run's readout alone."""

    def __init__(self, learner: MethodLearner, progress: Progress) -> None:
        self.learner = learner
        self.progress = progress
        self.chosen: dict[str, Subsets] = {}  # by split, for the current task

    def is_due(self) -> bool:
        every = self.learner.settings.eval_steps
        return every > 0 and self.progress.steps % every == 0

    def subsets(self, split: str) -> Subsets:
        if split not in self.chosen:
            self.chosen[split] = Subsets(self.learner.task, split, self.learner.settings)
        return self.chosen[split]

    def after_step(self) -> dict[str, float]:
        learner, name = self.learner, self.learner.settings.readout
        row: dict[str, float] = {}
        with own_generators(learner.device), learner.reading_only_the_memory():
            learner.prepare_readouts(only=name)
            readouts = {name: learner.readouts()[name]}
            for split in learner.scenario.held_out:
                evaluation = evaluate(learner, readouts, self.subsets(split).images, large_batches=True)
                row |= self.add_point(split, evaluation, regular=True, end=False)
        return row

    def after_task(self, evaluations: dict[str, Evaluation]) -> dict[str, float]:
        """The point at a task's last step comes from the task's own evaluation, which has all the images."""
        row: dict[str, float] = {}
        regular = self.is_due() and self.learner.steps_per_epoch > 0
        for split, evaluation in evaluations.items():
            row |= self.add_point(split, evaluation, regular=regular, end=True)
        self.chosen = {}
        return row

    def add_point(self, split: str, evaluation: Evaluation, *, regular: bool, end: bool) -> dict[str, float]:
        sets = self.subsets(split).sets
        accuracies = evaluation.accuracies(self.learner.settings.readout, sets)
        self.progress.curves.setdefault(split, []).append(
            {
                "step": self.progress.steps,
                "task": self.learner.task.number,
                "accuracies": accuracies,
                "sizes": [len(images) for images in sets],
                "regular": regular,
                "end": end,
            }
        )
        by_task = {f"{split}/step_accuracy_task_{number}": value for number, value in enumerate(accuracies, start=1)}
        return {f"{split}/step_accuracy": float(np.mean(accuracies)), **by_task}
