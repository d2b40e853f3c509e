"""Online EWC (Kirkpatrick et al., PNAS 2017; Schwarz et al., "Progress & Compress", ICML 2018), as in Mammoth.

    L = CE + λ·Σ_i F_i·(θ_i − θ*_i)²
    task end:  F ← γ·F + mean over the task's images of p(y|x)·(∇_θ log p(y|x))²,    θ* ← θ

γ is `decay`. The gradients are those of single augmented images, in float32. The weight p(y|x) is Mammoth's choice.

Departures: they are taken in eval mode. Mammoth uses train mode, which normalises each image by its own statistics and
overwrites BatchNorm's running ones; its λ for networks with BatchNorm was tuned that way. Under SGD, `cap` limits F to
1 / (2·lr·λ), where one step takes a weight right back to θ*. Above that it overshoots, and at twice that it diverges.
"""

from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad_and_value, vmap
from torch.nn import functional as F

from cl_sweeps.backbones.network import Network
from cl_sweeps.settings import Probability
from cl_sweeps.strategies.shared.anchor import Anchored
from cl_sweeps.strategies.shared.flat import flatten, trained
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


def summed_fisher_of_perceptron(network: Network, images: Tensor, labels: Tensor) -> Tensor:
    """The same for a chain of linear layers, with no gradient for each image.

    That of a layer's weight is δ·aᵀ, for its input a and its output's gradient δ. So the sum of squares is a product.
    """
    passes: dict[nn.Module, tuple[Tensor, Tensor]] = {}
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    with ExitStack() as hooks, torch.enable_grad():
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(lambda one, a, z: passes.update({one: (a[0].detach(), z)})))
        surprises = F.cross_entropy(network(images), labels, reduction="none")
        deltas = torch.autograd.grad(surprises.sum(), [passes[layer][1] for layer in layers])
    sums: list[Tensor] = []
    for layer, delta in zip(layers, deltas, strict=True):
        weighted = (-surprises.detach()).exp()[:, None] * delta.square()
        sums += weighted.T @ passes[layer][0].square(), weighted.sum(dim=0)
    return flatten(sums)


def is_perceptron(learner: Learner) -> bool:
    """Whether the network is the shipped `mlp`, with no layer added, replaced or frozen."""
    network = learner.network
    unchanged = network.feedback is None and type(network.head) is nn.Linear and len(trained(network)) == 6
    return learner.settings.backbone["_target_"] == "mlp" and unchanged


class OnlineEwc(Anchored):
    def __init__(self, weight: float, decay: Probability, cap: bool) -> None:
        super().__init__(weight)
        self.decay = decay
        self.cap = cap

    def update_importance(self, learner: Learner, moved: Tensor) -> None:
        indices, network = learner.task.train, learner.network
        size = max(1, min(MAX_IMAGES, GRADIENT_ENTRIES[learner.device.type] // len(moved)))
        fisher = summed_fisher_of_perceptron if is_perceptron(learner) else summed_fisher
        self.importance.mul_(self.decay)
        with network.in_mode(training=False):
            for step in learner.steps_over(indices, batch_size=size, augment=learner.random("fisher")):
                batch = step.batch()
                self.importance.add_(fisher(network, batch.inputs, batch.labels), alpha=1 / len(indices))
        if self.cap and learner.settings.optimizer.name == "sgd":
            self.importance.clamp_(max=1 / (2 * learner.settings.lr * abs(self.weight)))
