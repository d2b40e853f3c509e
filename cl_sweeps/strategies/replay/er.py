"""Two ways to replay stored images into the main cross-entropy.

`TrainOnMemory` is the ICF paper's replay (Amin and Alam, arXiv 2510.07648), and iCaRL's: the memory joins the task's
training set and is shuffled with it.

`ExperienceReplay` is ER (Ratcliff 1990; Riemer et al., ICLR 2019), as in Mammoth: each step draws from the memory,
and the stream batch and the draw go through one pass and one cross-entropy.
"""

import numpy as np

from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.strategy import Strategy


class TrainOnMemory(Strategy):
    capturable = True

    def train_indices(self, learner: Learner, indices: np.ndarray) -> np.ndarray:
        return np.concatenate([indices, learner.memory.items])


class ExperienceReplay(Strategy):
    capturable = True

    def plan(self, plan: Plan) -> None:
        plan.draw("replay")
        plan.main += ("replay",)
