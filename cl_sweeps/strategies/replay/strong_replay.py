"""ER in which a share of the replayed rows is strongly augmented, so that a small memory is harder to memorise.

The rest get the benchmark's augmentation: if every replayed image were distorted, distortion would give away that an
image belongs to an earlier class. Replay starts in task 2, since before that the memory holds nothing new.
"""

from torch import Tensor

from cl_sweeps.settings import Probability
from cl_sweeps.strategies.shared.strong_augment import pixels, plan_strong_views, strong_views
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy


def distort(step: Step, name: str) -> Tensor:
    return strong_views(step, f"{name}.strong", pixels(step, name))


class StrongReplay(Strategy):
    capturable = True

    def __init__(self, strong_share: Probability) -> None:
        super().__init__()
        self.strong_share = strong_share
        self.needs = Needs(images="with a strong_share above 0 it distorts replayed images" if strong_share else "")

    def plan(self, plan: Plan) -> None:
        if plan.task.number == 1:
            return
        size = plan.settings.replay_size or 0
        if strong := round(self.strong_share * size):
            plan.draw("strong_replay", strong, augment=distort)
            plan_strong_views(plan, "strong_replay.strong", strong)
            plan.main += ("strong_replay",)
        if size > strong:
            plan.draw("plain_replay", size - strong)
            plan.main += ("plain_replay",)
