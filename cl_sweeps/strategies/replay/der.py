"""DER and DER++: dark experience replay (Buzzega et al., NeurIPS 2020), as in Mammoth. With two draws, D and D':

    L = CE(f(x), y) + α·MSE(f(D), z_D) + β·CE(f(D'), y_D')

`DarkExperience` is the second term, and DER. z is all of an image's logits, from the step that stored it. A memory
policy that fills at task ends has no such step, so there z comes from one training-like pass at the end of the task, as
in X-DER.

`LabelledReplay` is the third term, from task `from_task`, which makes it DER++. BFP and ER-ACE use it too. The draw has
a pass of its own; ER instead joins it to the stream batch, which BatchNorm makes a different method.
"""

from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.settings import Count, NonNegative
from cl_sweeps.strategies.shared.slot_table import SlotTable, new_slots, training_logits
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class DarkExperience(Strategy):
    """Replay of stored logits. `weight` is α."""

    capturable = True

    def __init__(self, weight: NonNegative) -> None:
        super().__init__()
        self.weight = weight

    def build(self, learner: Learner) -> None:
        self.logits = SlotTable(learner.memory, learner.network.classes)

    def plan(self, plan: Plan) -> None:
        plan.draw("logits")

    def terms(self, learner: Learner) -> dict[str, Term]:
        return {"replay_logits": Term(self.loss, self.weight, concurrent=True)}

    def loss(self, step: Step) -> Tensor:
        return F.mse_loss(step.forward("logits").logits, self.logits[step["logits.slot"]])

    def after_step(self, step: Step) -> None:
        slots = step["stream.slot"]
        self.logits[slots] = step.forward().logits[: len(slots)]

    def end_task(self, learner: Learner) -> None:
        if not learner.memory.streaming:
            slots, logits = training_logits(learner, new_slots(learner))
            self.logits[slots] = logits


class LabelledReplay(Strategy):
    """Replay of labels. `weight` is β."""

    capturable = True

    def __init__(self, weight: NonNegative, from_task: Count) -> None:
        super().__init__()
        self.weight = weight
        self.from_task = from_task

    def plan(self, plan: Plan) -> None:
        plan.draw("replay")

    def terms(self, learner: Learner) -> dict[str, Term]:
        if learner.task.number < self.from_task:
            return {}
        return {"replay_ce": Term(self.loss, self.weight, concurrent=True)}

    def loss(self, step: Step) -> Tensor:
        output = step.forward("replay")
        return F.cross_entropy(output.logits, output.labels)
