"""What makes a method one of closed form: the network is never trained, and has no readout."""

import numpy as np

from cl_sweeps.errors import SettingError
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.strategy import Strategy

STEP_HOOKS = ("terms", "plan", "before_step", "adjust_gradients", "after_step")


class NoSteps(Strategy):
    capturable = True
    replaces_head = True

    def build(self, learner: Learner) -> None:
        for other in learner.modules():
            if isinstance(other, Strategy) and acts_in_steps(other):
                raise SettingError(
                    f"method={learner.settings.method} is fitted in closed form and takes no steps, so "
                    f"strategies.{other.name} would never run. Use a method that trains, such as er."
                )

    def train_indices(self, learner: Learner, indices: np.ndarray) -> np.ndarray:
        return indices[:0]


def acts_in_steps(strategy: Strategy) -> bool:
    return any(getattr(type(strategy), hook) is not getattr(Strategy, hook) for hook in STEP_HOOKS)
