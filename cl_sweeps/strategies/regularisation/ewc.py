"""Online EWC (Kirkpatrick et al., PNAS 2017; Schwarz et al., "Progress & Compress", ICML 2018), as in Mammoth.

    L = CE + λ·Σ_i F_i·(θ_i − θ*_i)²
    task end:  F ← γ·F + mean over the task's images of p(y|x)·(∇_θ log p(y|x))²,    θ* ← θ

γ is `decay`. The gradients are those of single augmented images, in float32. The weight p(y|x) is Mammoth's choice.

Departures: they are taken in eval mode. Mammoth uses train mode, which normalises each image by its own statistics and
overwrites BatchNorm's running ones; its λ for networks with BatchNorm was tuned that way. Under SGD, `cap` limits F to
1 / (2·lr·λ), where one step takes a weight right back to θ*. Above that it overshoots, and at twice that it diverges.
"""

import torch
from torch import Tensor
from torch.func import functional_call, grad_and_value, vmap
from torch.nn import functional as F

from cl_sweeps.backbones.network import Network
from cl_sweeps.settings import Probability
from cl_sweeps.strategies.shared.anchor import Anchored
from cl_sweeps.strategies.shared.flat import flatten
from cl_sweeps.training.learner import Learner

GRADIENT_ENTRIES = {"cpu": 2**26, "cuda": 2**28}  # held at once: 6 and 24 images' gradients for a ResNet-18
MAX_IMAGES = 128


def summed_fisher(network: Network, images: Tensor, labels: Tensor) -> Tensor:
    """Σ over the images of p(y|x)·(∇ log p(y|x))², as a vector. The network must be in eval mode."""

    def surprise(weights: dict[str, Tensor], image: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(functional_call(network, weights, image[None]), label[None])

    # Under vmap, some operations refuse channels_last.
    weights = {name: part.detach().contiguous() for name, part in network.named_parameters() if part.requires_grad}
    gradients, surprises = vmap(grad_and_value(surprise), in_dims=(None, 0, 0))(weights, images.contiguous(), labels)
    likelihoods = (-surprises).exp()
    return flatten(torch.tensordot(likelihoods, gradient.square(), dims=1) for gradient in gradients.values())


class OnlineEwc(Anchored):
    def __init__(self, weight: float, decay: Probability, cap: bool) -> None:
        super().__init__(weight)
        self.decay = decay
        self.cap = cap

    def update_importance(self, learner: Learner, moved: Tensor) -> None:
        indices, network = learner.task.train, learner.network
        size = max(1, min(MAX_IMAGES, GRADIENT_ENTRIES[learner.device.type] // len(moved)))
        self.importance.mul_(self.decay)
        with network.in_mode(training=False):
            for step in learner.steps_over(indices, batch_size=size, augment=learner.random("fisher")):
                batch = step.batch()
                self.importance.add_(summed_fisher(network, batch.inputs, batch.labels), alpha=1 / len(indices))
        if self.cap and learner.settings.optimizer.name == "sgd":
            self.importance.clamp_(max=1 / (2 * learner.settings.lr * abs(self.weight)))
