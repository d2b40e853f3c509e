"""X-DER (Boschini et al., TPAMI 2022), as in classic Mammoth. Its loss is the sum of four strategies' terms.

    SeparatedSoftmax:  CE(f(x) on the current task's columns, y) + replay_weight·CE(f(D) on earlier columns, y_D)
    LogitRewriting:    weight·MSE(f(D'), z_D'),    DER's term, with targets z that are revised
    FutureHeads:       weight·mean over future tasks of SupCon(that task's logits, y),    until the last task
    LogitMargins:      weight·(L_past + L_future)

    cap(v, g) = v·attenuation·g / max(v) if max(v) > g, otherwise v;    g is the image's stored true-class logit
    L_past = mean⁺( stopgrad(max p[past]) + margin − max p[current] );    p is the softmax over seen columns
    L_future = mean⁺( max f[future] + margin − max f[the row's own task] )

The memory must hold earlier tasks only. An image is stored at the end of its task, with its past columns capped. On
its n-th replay in a later task, with probability 1/n, its current and future columns are replaced by the network's,
capped. At the end of that task they are replaced once more.

SupCon's rows are `views` strong views of each image in the stream batch and in a draw of `draw_size`. They make one
pass, which leaves BatchNorm's running statistics alone.

mean⁺ averages the positive entries, and is 0 if there are none. L_past covers the stream batch; L_future also covers
D and D', each stored image once.

If g is negative and max(v) is near 0, cap enlarges v without limit, as Mammoth's does. attenuation=0 rules that out.

Departures: the views are those of `strong_augment`, which lists its own. Slots that do not divide among the classes go
to the first classes, where Mammoth gives them to the newest.
"""

from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.backbones.network import repeated_statistics
from cl_sweeps.data.scenarios.scenario import Task
from cl_sweeps.settings import Count, NonNegative, Positive, Probability
from cl_sweeps.strategies.replay.der import DarkExperience
from cl_sweeps.strategies.shared.contrastive import supervised_contrastive
from cl_sweeps.strategies.shared.slot_table import SlotTable, training_logits
from cl_sweeps.strategies.shared.strong_augment import pixels, plan_strong_views, strong_views
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.row import STREAM
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term

DRAWS = ("logits", "replay")  # D' and D
CONTRASTED = ("contrast", STREAM)


def replayed(step: Step) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The slots, logits and labels of both draws, and which rows are the first of their slot."""
    outputs = [step.forward(name) for name in DRAWS]
    slots = torch.cat([step[f"{name}.slot"] for name in DRAWS])
    first = ~(slots[:, None] == slots).tril(-1).any(dim=1)
    return slots, torch.cat([part.logits for part in outputs]), torch.cat([part.labels for part in outputs]), first


class LogitRewriting(DarkExperience):
    """Stored logits that take in what later tasks teach."""

    needs = Needs(new_classes="it rewrites the stored logits of classes that came later")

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
        spare = self.logits.spare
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


class SeparatedSoftmax(Strategy):
    """One cross-entropy for the current task's columns, and one for the earlier tasks'."""

    capturable = True
    needs = Needs(
        disjoint_tasks=True,
        new_classes="it has one softmax for a task's new classes and one for the earlier ones",
        task_end_memory="it replays earlier tasks only, and that policy also stores the current one",
    )

    def __init__(self, replay_weight: NonNegative) -> None:
        super().__init__()
        self.replay_weight = replay_weight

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


class FutureHeads(Strategy):
    """Contrastive preparation of the columns of the tasks to come."""

    capturable = True

    def __init__(
        self, weight: NonNegative, temperature: Positive, views: Annotated[int, Field(ge=2, le=16)], draw_size: Count
    ) -> None:
        super().__init__()
        self.weight = weight
        self.temperature = temperature
        self.views = views
        self.draw_size = draw_size
        self.needs = Needs(
            disjoint_tasks=True,
            new_classes="it prepares the outputs of classes that are still to come",
            images="it contrasts distorted views of each image" if weight else "",
        )

    def build(self, learner: Learner) -> None:
        self.blocks = learner.scenario.blocks

    def has_future(self, task: Task) -> bool:
        return task.seen.stop < self.blocks[-1].stop

    def plan(self, plan: Plan) -> None:
        if self.weight and self.has_future(plan.task):
            plan.draw("contrast", self.draw_size, augment=False)
            images = sum(plan.columns[f"{name}.index"].shape[1] for name in CONTRASTED)
            plan_strong_views(plan, "contrast.strong", images * self.views)

    def terms(self, learner: Learner) -> dict[str, Term]:
        if not self.has_future(learner.task):
            return {}
        return {"future_contrast": Term(self.loss, self.weight, concurrent=True)}

    def loss(self, step: Step) -> Tensor:
        images = torch.cat([pixels(step, name) for name in CONTRASTED]).repeat(self.views, 1, 1, 1)
        labels = step.batch(*CONTRASTED).labels.repeat(self.views)
        step.define("contrast_views", strong_views(step, "contrast.strong", images), labels, normalised=True)
        with repeated_statistics(step.network, 0):
            logits = step.forward("contrast_views").logits
        heads = [logits[:, block] for block in self.blocks[step.task.number :]]
        widest = max(head.shape[1] for head in heads)  # padding with zeros changes no similarity
        padded = torch.stack([F.pad(head, (0, widest - head.shape[1])) for head in heads])
        return supervised_contrastive(padded, labels, self.temperature)


def positive_mean(values: Tensor) -> Tensor:
    return values.relu().sum() / (values > 0).sum().clamp(min=1)


class LogitMargins(Strategy):
    """Constraints that keep past and future logits below those of an image's own task."""

    capturable = True
    needs = Needs(disjoint_tasks=True, new_classes="it holds other tasks' logits below those of an image's own")
    task_of: Tensor  # each column's

    def __init__(self, weight: NonNegative, margin: NonNegative) -> None:
        super().__init__()
        self.weight = weight
        self.margin = margin

    def build(self, learner: Learner) -> None:
        sizes = torch.tensor([block.stop - block.start for block in learner.scenario.blocks])
        self.register_buffer("task_of", torch.repeat_interleave(sizes))

    def plan(self, plan: Plan) -> None:
        for name in DRAWS:
            plan.draw(name)

    def terms(self, learner: Learner) -> dict[str, Term]:
        terms = {}
        if learner.task.number > 1:
            terms["past_margin"] = Term(self.past_loss, self.weight, concurrent=True)
        if learner.task.seen.stop < learner.network.classes:
            terms["future_margin"] = Term(self.future_loss, self.weight, concurrent=True)
        return terms

    def past_loss(self, step: Step) -> Tensor:
        probabilities = step.forward(STREAM).logits[:, step.task.seen].softmax(dim=1)
        past, current = (probabilities[:, columns].amax(dim=1) for columns in (step.task.past, step.task.current))
        return positive_mean(past.detach() + self.margin - current)

    def future_loss(self, step: Step) -> Tensor:
        output = step.forward(STREAM)
        excess = self.future_excess(output.logits, output.labels, step.task.future)
        if step.has("replay"):
            _, logits, labels, first = replayed(step)
            excess = torch.cat([excess, first * self.future_excess(logits, labels, step.task.future)])
        return positive_mean(excess)

    def future_excess(self, logits: Tensor, labels: Tensor, future: slice) -> Tensor:
        foreign = self.task_of.index_select(0, labels)[:, None] != self.task_of
        return logits[:, future].amax(dim=1) + self.margin - logits.masked_fill(foreign, -torch.inf).amax(dim=1)
