"""X-DER's stored logits (Boschini et al., TPAMI 2022), as in classic Mammoth: DER's term, with revised targets.

    cap(v, g) = v·attenuation·g / max(v) if max(v) > g, otherwise v;    g is the image's stored true-class logit

An image is stored at the end of its task, with its past columns capped. On its n-th replay in a later task, with
probability 1/n, its current and future columns are replaced by the network's, capped. At the end of that task they
are replaced once more.
"""

import torch
from torch import Tensor

from cl_sweeps.settings import NonNegative, Probability
from cl_sweeps.strategies.dark_experience import DarkExperience
from cl_sweeps.strategies.slot_table import SlotTable, training_logits
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.step import Step

DRAWS = ("logits", "replay")


def replayed(step: Step) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The slots, logits and labels of both draws, and which rows are the first of their slot."""
    outputs = [step.forward(name) for name in DRAWS]
    slots = torch.cat([step[f"{name}.slot"] for name in DRAWS])
    first = ~(slots[:, None] == slots).tril(-1).any(dim=1)
    return slots, torch.cat([part.logits for part in outputs]), torch.cat([part.labels for part in outputs]), first


class LogitRewriting(DarkExperience):
    def __init__(self, weight: NonNegative, attenuation: Probability) -> None:
        super().__init__(weight)
        self.attenuation = attenuation

    def build(self, learner: Learner) -> None:
        super().build(learner)
        self.replays = SlotTable(learner.memory)

    def plan(self, plan: Plan) -> None:
        for name in DRAWS:
            plan.draw(name)
        rows = sum(plan.columns[f"{name}.slot"].shape[1] for name in DRAWS)
        plan.add("rewrite", plan.random("rewrite").random((plan.steps, rows)))

    def loss(self, step: Step) -> Tensor:
        loss = super().loss(step)
        step.forward("replay")  # `after_step` needs it from before the update, even if no other term does
        return loss

    def after_step(self, step: Step) -> None:
        if "replay_logits" not in step.losses:
            return
        slots, fresh, labels, first = replayed(step)
        spare = step.learner.memory.slots
        replays = self.replays[slots] + 1
        self.replays[torch.where(first, slots, spare)] = replays
        chosen = first & (step["rewrite"] * replays < 1)
        later = slice(step.task.current.start, None)
        self.logits[torch.where(chosen, slots, spare)] = self.implant(self.logits[slots], fresh, labels, later)

    def implant(self, stored: Tensor, fresh: Tensor, labels: Tensor, columns: slice) -> Tensor:
        """`stored`, with the given columns taken from `fresh` and capped."""
        block, true = fresh[:, columns], stored.gather(1, labels[:, None])
        highest = block.amax(dim=1, keepdim=True)
        capped = torch.where(highest > true, block * (self.attenuation * true / highest), block)
        return stored.slice_scatter(capped, 1, columns.start, columns.stop)

    def end_task(self, learner: Learner) -> None:
        super().end_task(learner)
        self.replays.rows.zero_()
        task = learner.task
        if task.number > 1:
            slots, fresh = training_logits(learner, learner.memory.filled)
            labels = learner.labels[learner.memory.indices[slots.cpu().numpy()]]
            stored = self.logits[slots]
            self.logits[slots] = torch.where(
                labels[:, None] < task.current.start,
                self.implant(stored, fresh, labels, slice(task.current.start, None)),
                self.implant(stored, stored, labels, task.past),
            )
