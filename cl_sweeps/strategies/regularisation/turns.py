"""Learn each class in four orientations (Lee et al., "Self-supervised Label Augmentation", ICML 2020), on mixed images.

Two classes can be told apart by a few features, which are of little use for the next two. Naming an image's turn as
well takes features of its whole shape. So the network has an output for each class c and turn k, and each row of the
main batch is turned at random. Before that, replayed rows have a new image mixed in, so that the memory is not learned
by heart. With ỹ the mixed label, and log π the offsets of a logit adjustment if the method has one:

    L = CE(f(turn_k(x̃)) + adjustment·log π, (ỹ, k))

The whole adjustment would favour earlier classes, which mixing has widened already. The `turns` readout shows the
network all turns of an image, and averages f(turn_k(x))[c, k] over k. That mean is too unsure, so it is multiplied by
`sharpness`. The network's own head holds the upright outputs, so `linear` predicts with one pass. An image that is not
square has only two turns.

All this slows learning, and pays only in long training. The first task decides for the whole run: if it has fewer than
`min_epochs` epochs or `min_steps` steps, no image is turned or mixed, and `turns` predicts as `linear` does.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cl_sweeps.backbones.network import Network
from cl_sweeps.settings import NonNegative, Positive, Probability
from cl_sweeps.strategies.readouts.cosine_head import CosineHead
from cl_sweeps.strategies.shared.mixing import NUMBERS, draw_mixes, mix_images, mix_targets
from cl_sweeps.training.evaluation import Readout
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.row import STREAM
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


def quarter_turns(height: int, width: int) -> tuple[int, ...]:
    """Those that keep an image's shape."""
    return (0, 1, 2, 3) if height == width else (0, 2)


def all_turns(images: Tensor) -> list[Tensor]:
    """Each turn of (B, C, H, W) images, upright first."""
    turned = (images.rot90(quarters, (2, 3)) for quarters in quarter_turns(*images.shape[2:]))
    return [one.contiguous(memory_format=torch.channels_last) for one in turned]


def logits_by_turn(step: Step, name: str, network: Network) -> Tensor:
    """(B, classes, turns) for a batch."""
    output = step.forward(name, network=network)
    turned = step.call(network.get_submodule("turned_head"), output.features)
    return torch.cat([output.logits[:, :, None], turned.unflatten(1, (network.classes, -1))], dim=2)


def planned_mixes(step: Step, rows: int) -> tuple[Tensor, Tensor]:
    """For each row of the main batch: the stream's row that is mixed into it, and how. The stream's own stay whole."""
    position, new = torch.arange(rows, device=step.device), len(step[f"{STREAM}.index"])
    return position % new, step["turns.mix"].view(-1, NUMBERS)[:rows] * (position >= new)[:, None]


def varied_batch(step: Step) -> str:
    """The name of the main batch, mixed and turned. The first term to ask makes it."""
    if ("varied",) not in step.batches:
        batch = step.batch()
        rows = len(batch.labels)
        partner, mixes = planned_mixes(step, rows)
        turns = torch.stack(all_turns(mix_images(batch.inputs, batch.inputs[partner], mixes)))
        images = turns[step["turns.turn"][:rows], torch.arange(rows, device=step.device)]
        step.define("varied", images.contiguous(memory_format=torch.channels_last), batch.labels, normalised=True)
    return "varied"


class Turns(Strategy):
    """List it after the strategies that add to the main batch or change the head."""

    capturable = True
    needs = Needs(images="it turns images")
    works_untrained = ("turns",)

    def __init__(
        self,
        turned_share: Probability,
        mixed_share: Probability,
        adjustment: NonNegative,
        sharpness: Positive,
        min_epochs: NonNegative,
        min_steps: NonNegative,
    ) -> None:
        super().__init__()
        self.turned_share = turned_share
        self.mixed_share = mixed_share
        self.adjustment = adjustment
        self.sharpness = sharpness
        self.min_epochs = min_epochs
        self.min_steps = min_steps
        self.is_long = False

    def extend_network(self, learner: Learner) -> None:
        network, turns = learner.network, len(quarter_turns(*learner.shape[:2]))
        sizes = network.features, network.classes * (turns - 1)
        head = network.head
        network.turned_head = CosineHead(*sizes, head.scale) if isinstance(head, CosineHead) else nn.Linear(*sizes)

    def begin_task(self, learner: Learner) -> None:
        if learner.task.number == 1:
            epochs = learner.settings.epochs
            self.is_long = epochs >= self.min_epochs and epochs * learner.steps_per_epoch >= self.min_steps

    def plan(self, plan: Plan) -> None:
        if not self.is_long:
            return
        height, width, _ = plan.bank.shape
        rows = sum(plan.columns[f"{name}.index"].shape[1] for name in plan.main)
        mixes = draw_mixes(plan.steps * rows, height, width, self.mixed_share, plan.random("turns.mix"))
        plan.add("turns.mix", mixes.reshape(plan.steps, -1))
        rng, shape = plan.random("turns.turn"), (plan.steps, rows)
        turn = rng.integers(1, len(quarter_turns(height, width)), shape)
        plan.add("turns.turn", np.where(rng.random(shape) < self.turned_share, turn, 0))

    def terms(self, learner: Learner) -> dict[str, Term]:
        return {"ce": Term(self.loss, replaces=True)} if self.is_long else {}

    def loss(self, step: Step) -> Tensor:
        logits = logits_by_turn(step, varied_batch(step), step.network)
        if "log_prior" in step.row:
            logits = logits + self.adjustment * step["log_prior"][:, None]
        rows, classes, turns = logits.shape
        labels = (step.batch().labels[:, None] == torch.arange(classes, device=step.device)).float()
        partner, mixes = planned_mixes(step, rows)
        turn = step["turns.turn"][:rows, None] == torch.arange(turns, device=step.device)
        targets = mix_targets(labels, labels[partner], mixes)[:, :, None] * turn[:, None, :]
        return F.cross_entropy(logits.flatten(1), targets.flatten(1))

    def readouts(self) -> dict[str, Readout]:
        return {"turns": self.scores}

    def scores(self, step: Step) -> Tensor:
        batch, scores = step.batch(), [step.forward().logits]
        if not (self.is_long and self.turned_share):
            return scores[0]
        for turn, images in enumerate(all_turns(batch.inputs)[1:], start=1):
            step.define(f"turn{turn}", images, batch.labels, normalised=True)
            scores.append(logits_by_turn(step, f"turn{turn}", step.network)[:, :, turn])
        return self.sharpness * torch.stack(scores).mean(dim=0)


class TurnedDistillation(Strategy):
    """LwF's loss over the earlier classes. If `Turns` varies the batch, it is on that one, and over every turn."""

    capturable = True

    def __init__(self, weight: float, temperature: Positive) -> None:
        super().__init__()
        self.weight = weight
        self.temperature = temperature

    def build(self, learner: Learner) -> None:
        self.teacher = learner.teacher()

    def terms(self, learner: Learner) -> dict[str, Term]:
        return {"distill": Term(self.loss, self.weight)} if learner.task.number > 1 else {}

    def loss(self, step: Step) -> Tensor:
        new, old = (self.past_logits(step, network) / self.temperature for network in (step.network, self.teacher))
        return F.cross_entropy(new, old.softmax(dim=1))

    def past_logits(self, step: Step, network: Network) -> Tensor:
        if "turns.turn" not in step.row:
            return step.forward(network=network).logits[:, step.task.past]
        return logits_by_turn(step, varied_batch(step), network)[:, step.task.past].flatten(1)
