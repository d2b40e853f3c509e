"""X-DER's two cross-entropies (Boschini et al., TPAMI 2022), as in classic Mammoth.

    L = CE(f(x) on the current task's columns, y) + replay_weight·CE(f(D) on earlier tasks' columns, y_D)

So the memory must hold earlier tasks only.
"""

from functools import partial

from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.settings import NonNegative
from cl_sweeps.strategies.requirements import require_disjoint_tasks, require_policy
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import STREAM, Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class SeparatedSoftmax(Strategy):
    capturable = True

    def __init__(self, replay_weight: NonNegative) -> None:
        super().__init__()
        self.replay_weight = replay_weight

    def build(self, learner: Learner) -> None:
        require_disjoint_tasks(learner)
        require_policy(
            learner, "it replays earlier tasks only, and that policy also stores the current one", streaming=False
        )

    def plan(self, plan: Plan) -> None:
        plan.draw("replay")

    def terms(self, learner: Learner) -> dict[str, Term]:
        task = learner.task
        terms = {"ce": Term(partial(self.loss, STREAM, task.current), replaces=True, concurrent=True)}
        if task.number > 1:
            terms["replay_ce"] = Term(partial(self.loss, "replay", task.past), self.replay_weight, concurrent=True)
        return terms

    def loss(self, name: str, columns: slice, step: Step) -> Tensor:
        output = step.forward(name)
        return F.cross_entropy(output.logits[:, columns], output.labels - columns.start)
