"""SI (Zenke, Poole and Ganguli, "Continual Learning Through Synaptic Intelligence", ICML 2017), as in current Mammoth.

    L = CE + c·Σ_i Ω_i·(θ_i − θ*_i)²,    then each entry of the gradient is clipped to [−1, 1]
    each step:  ω ← ω + g ⊙ (θ_before − θ_after)
    task end:   Ω ← Ω + ω / ((θ − θ*)² + ξ),    θ* ← θ,    ω ← 0

g is the unclipped gradient of the loss without the penalty: of CE, and of an add-on's terms if there is one. ξ is
`damping`. With c = 0 nothing is clipped either, so the run is fine-tuning.

The published values of c and ξ were tuned on Mammoth's 2020 code, which adds lr·(clipped total gradient)² to ω.
"""

import torch
from torch import Tensor

from cl_sweeps.settings import Positive
from cl_sweeps.strategies.shared.anchor import Anchored
from cl_sweeps.strategies.shared.flat import flatten, read_gradient, trained, write_gradient
from cl_sweeps.training.learner import Learner
from cl_sweeps.training.step import Step


class SynapticIntelligence(Anchored):
    path: Tensor  # ω

    def __init__(self, weight: float, damping: Positive, clip: Positive) -> None:
        super().__init__(weight)
        self.damping = damping
        self.clip = clip

    def build(self, learner: Learner) -> None:
        super().build(learner)
        self.register_buffer("path", torch.zeros_like(self.anchor))

    @torch.no_grad()
    def adjust_gradients(self, step: Step) -> None:
        if self.weight:
            total, before = read_gradient(step.network), flatten(trained(step.network))
            step.shared["si.before"] = before
            # The penalty's gradient is known, so taking it away saves a second backward pass.
            step.shared["si.gradient"] = total.addcmul(self.importance, before - self.anchor, value=-2 * self.weight)
            write_gradient(step.network, total.clamp_(-self.clip, self.clip))

    def after_step(self, step: Step) -> None:
        if "si.before" in step.shared:
            self.path.addcmul_(step.shared["si.gradient"], step.shared["si.before"] - flatten(trained(step.network)))

    def update_importance(self, learner: Learner, moved: Tensor) -> None:
        self.importance.addcdiv_(self.path, moved.square() + self.damping)
        self.path.zero_()
