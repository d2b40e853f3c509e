"""IDER's second pass as a readout, f(x, σ(f(x, u))), and the idempotence gap between the two passes."""

import numpy as np
from torch import Tensor

from cl_sweeps.metrics import log_softmax
from cl_sweeps.training.evaluation import Evaluation
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Readout, Strategy


class SecondPass(Strategy):
    capturable = True

    def readouts(self) -> dict[str, Readout]:
        return {"second_pass": self.scores}

    def scores(self, step: Step) -> Tensor:
        return step.forward(feedback=step.forward().logits.softmax(dim=1)).logits

    def measure(self, learner: Learner, evaluation: Evaluation) -> dict[str, float]:
        """The mean total-variation distance between the two passes' predictions, in [0, 1]."""
        first, second = (np.exp(log_softmax(evaluation.logits[name])) for name in ("linear", "second_pass"))
        return {"idempotence_gap": float(np.abs(first - second).sum(axis=1).mean() / 2)}
