"""CutMix (Yun et al., ICCV 2019) in place of the stream's cross-entropy, as GDumb uses it in Mammoth.

With the given probability, one box of each image in a batch is replaced by that of a random partner in the batch:

    L = ρ·CE(f(x̃), y) + (1 − ρ)·CE(f(x̃), y of the partner)

The box's area is drawn from Beta(α, α) and its centre uniformly. It is cut off at the image's edges, and ρ is the
share of the pixels that are really kept. A batch without CutMix has an empty box.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cl_sweeps.settings import Positive, Probability
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.needs import Needs
from cl_sweeps.training.plan import Plan
from cl_sweeps.training.row import STREAM
from cl_sweeps.training.step import Step
from cl_sweeps.training.strategy import Strategy, Term


class CutMix(Strategy):
    capturable = True

    def __init__(self, probability: Probability, alpha: Positive) -> None:
        super().__init__()
        self.probability = probability
        self.alpha = alpha
        self.needs = Needs(images="CutMix pastes parts of images into each other" if probability else "")

    def plan(self, plan: Plan) -> None:
        rng, sides = plan.random("cutmix"), np.array(plan.bank.shape[:2])
        area = rng.beta(self.alpha, self.alpha, plan.steps) * (rng.random(plan.steps) < self.probability)
        reach = (np.sqrt(area)[:, None] * sides).astype(np.int64) // 2
        centre = rng.integers(sides, size=(plan.steps, 2))
        plan.add("cutmix.box", np.hstack([centre - reach, centre + reach]))
        sizes = plan.sizes[f"{STREAM}.index"]
        unused = np.arange(sizes.max()) >= sizes[:, None]
        plan.add("cutmix.partner", (rng.random(unused.shape) + unused).argsort(axis=1), sizes)

    def terms(self, learner: Learner) -> dict[str, Term]:
        return {"ce": Term(self.loss, replaces=True)} if self.probability else {}

    def loss(self, step: Step) -> Tensor:
        batch, partner = step.batch(STREAM), step["cutmix.partner"]
        top, left, bottom, right = step["cutmix.box"]
        rows, columns = (torch.arange(side, device=partner.device) for side in batch.inputs.shape[2:])
        box = ((rows >= top) & (rows < bottom))[:, None] & (columns >= left) & (columns < right)
        mixed = torch.where(box, batch.inputs[partner], batch.inputs)
        step.define("cutmix", mixed.contiguous(memory_format=torch.channels_last), batch.labels, normalised=True)
        logits = step.forward("cutmix").logits
        own, pasted = (F.cross_entropy(logits, labels) for labels in (batch.labels, batch.labels[partner]))
        return own.lerp(pasted, box.float().mean())
