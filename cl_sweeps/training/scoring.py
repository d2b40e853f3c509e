"""What a run measures on held-out images: before it trains, between steps, and after an epoch or a task."""

from typing import Any

from cl_sweeps import metrics
from cl_sweeps.errors import TrainingError
from cl_sweeps.training import transfer
from cl_sweeps.training.curves import Curves
from cl_sweeps.training.evaluation import Evaluation, evaluate, score
from cl_sweeps.training.logged import finite_numbers
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.progress import Progress, Stopwatch
from cl_sweeps.training.strategy import Strategy

ONLY_PERMITTED_IMAGES = "only_task_and_memory_images"


class Scoring:
    """It keeps what it measures in `progress`. Each `after_` method returns the values for a row of the history."""

    def __init__(self, learner: MethodLearner, progress: Progress, stopwatch: Stopwatch) -> None:
        self.learner = learner
        self.progress = progress
        self.stopwatch = stopwatch
        self.curves = Curves(learner, progress)
        self.latest: dict[str, Evaluation] = {}

    def before_training(self) -> None:
        with self.stopwatch.evaluating():
            self.progress.transfer = transfer.of_untrained(self.learner)

    def after_step(self) -> dict[str, float]:
        with self.stopwatch.evaluating():
            return self.curves.after_step()

    def after_epoch(self) -> dict[str, float]:
        readout = self.learner.settings.readout
        return {
            f"{split}/epoch_accuracy": metrics.final_accuracy([scores[readout]["accuracies"]])
            for split, scores in self.evaluate().items()
        }

    def after_task(self) -> dict[str, float]:
        learner, progress = self.learner, self.progress
        row: dict[str, float] = {}
        for split, scores in self.evaluate().items():
            progress.scores.setdefault(split, []).append(scores)
            so_far = metrics.summarise([task[learner.settings.readout] for task in progress.scores[split]])
            row |= {f"{split}/{name}": value for name, value in metrics.scalars(so_far).items()}
        with self.stopwatch.evaluating():
            transfer.add_next_domain(learner, progress.transfer)
            if learner.settings.eval_steps:
                row |= self.curves.after_task(self.latest)
        progress.diagnostics.append(measured := self.measure_and_check())
        return row | {f"diagnostic/{name}": value for name, value in measured.items()}

    def evaluate(self) -> dict[str, dict[str, Any]]:
        """Each split's scores under every readout."""
        learner = self.learner
        measures = any(type(strategy).measure is not Strategy.measure for strategy in learner.strategies)
        self.latest = {}
        with self.stopwatch.evaluating():
            learner.prepare_readouts()
            for split in learner.scenario.held_out:
                indices, keep_features = learner.task.held_out(split), measures and split == "test"
                self.latest[split] = evaluate(learner, learner.readouts(), indices, keep_features=keep_features)
            return {split: score(learner, evaluation, split) for split, evaluation in self.latest.items()}

    def measure_and_check(self) -> dict[str, float]:
        learner = self.learner
        measured: dict[str, float] = {}
        self.note_checks(learner.memory.check(learner.task), "the memory policy")
        with learner.network.in_mode(training=False), learner.reading_any_image():
            for strategy in learner.strategies:
                measured |= self.measure(strategy)
                self.note_checks(strategy.check(learner), f"strategies.{strategy.name}")
        return measured

    def measure(self, strategy: Strategy) -> dict[str, float]:
        measured = strategy.measure(self.learner, self.latest["test"])
        return finite_numbers(measured, f"measure of strategies.{strategy.name}")

    def note_checks(self, names: list[str] | None, source: str = "") -> None:
        """List these, and the guard of images once it has been given any to check."""
        if names is not None and not (isinstance(names, list | tuple) and all(isinstance(one, str) for one in names)):
            raise TrainingError(f"check of {source} must return a list of names")
        guard = [ONLY_PERMITTED_IMAGES] if self.learner.has_guarded else []
        self.progress.checks = sorted({*self.progress.checks, *(names or ()), *guard})


class TrialScoring(Scoring):
    """For a search's trial: the run's own readout on the validation images. No test image is looked at."""

    def before_training(self) -> None:
        pass

    def evaluate(self) -> dict[str, dict[str, Any]]:
        learner, name = self.learner, self.learner.settings.readout
        with self.stopwatch.evaluating():
            learner.prepare_readouts(only=name)
            evaluation = evaluate(learner, {name: learner.readouts()[name]}, learner.task.held_out("validation"))
            return {"validation": score(learner, evaluation, "validation")}

    def measure(self, strategy: Strategy) -> dict[str, float]:
        return {}
