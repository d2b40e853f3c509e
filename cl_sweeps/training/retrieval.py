"""A rule for what to replay: it scores stored images at each step, and the highest take the place of a random draw."""

import torch
from torch import Tensor

from cl_sweeps.errors import SettingError, TrainingError
from cl_sweeps.settings import Count
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy

CANDIDATES = "candidates"


class Retrieval(Strategy):
    """A subclass writes `score`. Each of the method's draws keeps its size, and gets the best of the candidates."""

    needs = Needs(memory="it chooses among the stored images")
    transient = ("replaced",)

    def __init__(self, candidates: Count = 50, draws: list[str] | None = None) -> None:
        """`candidates` are drawn at random for each step. `draws` names those to replace; by default, all."""
        super().__init__()
        self.candidates = candidates
        self.draws = draws

    def score(self, step: Step) -> Tensor:
        """One number for each row of the batch "candidates"; the highest are replayed.

        The network is in eval mode, so that scoring leaves its statistics alone. Gradients left on it are dropped.
        """
        raise SettingError(f"strategies.{self.name} needs a method score(self, step).")

    def plan(self, plan: Plan) -> None:
        self.replaced = [name for name in plan.draws if self.draws is None or name in self.draws]
        if plan.task.number > 1 and (not self.replaced or set(self.draws or ()) - set(self.replaced)):
            raise SettingError(
                f"strategies.{self.name} has no draw to replace: it asks for {self.draws or 'any'}, "
                f"and method={plan.settings.method} has {list(plan.draws) or 'none'}."
            )
        if (largest := max((plan.draws[name][0] for name in self.replaced), default=0)) > self.candidates:
            raise SettingError(
                f"strategies.{self.name}.candidates={self.candidates} is less than the {largest} images of a draw. "
                "Raise it, or lower replay_size=."
            )
        plan.draw(CANDIDATES, self.candidates)

    def before_step(self, step: Step) -> None:
        if not self.replaced or not step.has(CANDIDATES):
            return
        scoring = Step(step.network, step.bank, step.task, step.row, step.shape, mixed=step.mixed)
        with step.network.in_mode(training=False):
            scores = self.score(scoring)
        step.network.zero_grad()
        expected = step[f"{CANDIDATES}.index"].shape
        if not isinstance(scores, Tensor) or scores.shape != expected:
            raise TrainingError(f"score of strategies.{self.name} must return a tensor of shape {tuple(expected)}")
        ranking = torch.argsort(scores.detach(), descending=True, stable=True)
        for name in self.replaced:
            step.choose(name, CANDIDATES, ranking[: len(step[f"{name}.index"])])
