"""Supervised contrastive replay (Mai et al., CVPR Workshops 2021), as in the authors' code.

    L = SupCon(e(X) ∪ e(strong view of X)),    X = x ∪ D, un-augmented

e is a two-layer head on the features, and the two views pass separately. There is no cross-entropy: the readout is the
nearest class mean. A step whose draw is empty makes no update. With `review`, a task ends with one shuffled pass over
the memory, in full batches of `replay_size`, on the same loss with a tenth of its gradient.

Departures: images are normalised, where the authors leave them in [0, 1]. Under a memory policy that stores only at
task ends, task 1 trains on the stream alone. The authors' setting is one epoch; their rate, temperature and draw size
are used for longer protocols too (inferred).
"""

import torch
from torch import Tensor, nn

from cl_sweeps.settings import Positive
from cl_sweeps.strategies.shared.contrastive import supervised_contrastive
from cl_sweeps.strategies.shared.strong_augment import apply_views, draw_views, pixels, plan_strong_views, strong_views
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.row import STREAM
from cl_sweeps.training.step import EmptyBatch, Step
from cl_sweeps.training.strategy import Strategy, Term

EMBEDDING = 128
REVIEW_SCALE = 0.1


class ContrastiveReplay(Strategy):
    capturable = True
    replaces_head = True
    needs = Needs(
        memory="it predicts by the means of the stored images",
        images="it contrasts each image with a distorted view of it",
    )

    def __init__(self, temperature: Positive, review: bool) -> None:
        super().__init__()
        self.temperature = temperature
        self.review = review

    def build(self, learner: Learner) -> None:
        self.streaming = learner.memory.streaming
        width = learner.network.features
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, EMBEDDING))

    def plan(self, plan: Plan) -> None:
        plan.add_batch("plain", plan.columns[f"{STREAM}.index"], plan.sizes[f"{STREAM}.index"], augment=False)
        plan.draw("plain_replay", augment=False)
        plan.main = ("plain_replay", "plain")
        plan_strong_views(plan, "scr.views", sum(plan.columns[f"{name}.index"].shape[1] for name in plan.main))

    def terms(self, learner: Learner) -> dict[str, Term]:
        return {"ce": Term(self.loss, 0, replaces=True), "contrastive": Term(self.loss)}

    def loss(self, step: Step) -> Tensor:
        if self.streaming and not step.has("plain_replay"):
            raise EmptyBatch
        images = torch.cat([pixels(step, name) for name in step.main])
        return self.contrast(step, strong_views(step, "scr.views", images))

    def contrast(self, step: Step, strong: Tensor) -> Tensor:
        """The loss of a step's main batch and its strong views."""
        plain = step.forward()
        step.define("scr.strong", strong, plain.labels, normalised=True)
        features = torch.cat([plain.features, step.forward("scr.strong").features])
        return supervised_contrastive(self.head(features), plain.labels.repeat(2), self.temperature)

    def end_task(self, learner: Learner) -> None:
        size, rng = learner.settings.replay_size, learner.random("review")
        if not self.review or size is None:
            return
        items = rng.permutation(learner.memory.items)
        for step in learner.steps_over(items[: len(items) // size * size], batch_size=size):
            images = pixels(step, STREAM)
            drawn = draw_views(size, images.shape[2], images.shape[3], rng, flip=learner.settings.transform.flip)
            views = torch.from_numpy(drawn).to(images)
            with learner.network.in_mode(training=True):
                loss = self.contrast(step, learner.bank.normaliser(apply_views(images, views)))
            (REVIEW_SCALE * loss).backward()
            learner.step_optimizer()
