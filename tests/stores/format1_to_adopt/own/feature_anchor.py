"""A new loss: keep each image's features pointing the way they did at the end of the previous task."""

from torch import Tensor
from torch.nn import functional as F

from cl_sweeps import Learner, Step, Strategy, Term


class FeatureAnchor(Strategy):
    capturable = True

    def __init__(self, weight: float) -> None:
        super().__init__()
        self.weight = weight

    def build(self, learner: Learner) -> None:
        self.teacher = learner.network.frozen_copy(batch_statistics=True)

    def terms(self, learner: Learner) -> dict[str, Term]:
        return {"anchor": Term(self.loss, self.weight)} if learner.task.number > 1 else {}

    def loss(self, step: Step) -> Tensor:
        return 1 - F.cosine_similarity(step.forward().features, step.forward(network=self.teacher).features).mean()

    def end_task(self, learner: Learner) -> None:
        self.teacher.load_state_dict(learner.network.state_dict())
