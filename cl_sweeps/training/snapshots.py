"""A learner's state at one moment, and what is made from the state that a task starts with."""

import copy
from typing import Any

import torch

from cl_sweeps.training.components import has_own_code
from cl_sweeps.training.fingerprints import digest
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.update import collect_terms


def snapshot(learner: MethodLearner, since: dict[str, Any] | None = None) -> tuple[dict[str, Any], list[str]]:
    """All state but the optimisers', and the names of what cannot be saved. It shares the learner's tensors."""
    loose, lost = learner.loose_state.changes(since)
    content = {
        "state": learner.state_dict(),
        "loose": loose,
        "memory": torch.from_numpy(learner.memory.indices),
        "offered": learner.memory.offered,
        "train_indices": torch.from_numpy(learner.train_indices),
    }
    return content, lost


def load_snapshot(learner: MethodLearner, content: dict[str, Any]) -> None:
    learner.load_state_dict(content["state"])
    learner.loose_state.restore(content["loose"])
    learner.memory.indices[:] = content["memory"].numpy()
    learner.memory.offered = content["offered"]
    learner.train_indices = content["train_indices"].numpy()


class TaskStart:
    """Makes a task's optimisers and loss terms.

    A run that resumes inside the task has to make them again. A user's hooks may read or change any state as they do
    so, such as to copy the weights. For those, the state that they started from is kept, and goes into the checkpoint.
    A run that resumes inside a pass also plans it again. Shipped strategies need for that all of it but the tensors.
    """

    def __init__(self, learner: MethodLearner) -> None:
        self.loose_state = learner.loose_state
        self.before: dict[str, Any] | None = None
        self.lost_before: list[str] = []
        self.attributes_after: dict[str, Any] | None = None
        self.term_digests: dict[str, bytes | None] = {}
        own_code = has_own_code(learner.settings)
        if learner.steps_per_epoch and (own_code or learner.settings.epochs == 1):
            content, self.lost_before = snapshot(learner)
            if own_code:
                state = content["state"]
                state.update({name: value.cpu() for name, value in state.items() if isinstance(value, torch.Tensor)})
            else:
                del content["state"]
            self.before = copy.deepcopy(content)
        learner.make_optimizers()
        self.terms = collect_terms(learner)
        if own_code and self.before is not None:
            self.attributes_after = self.loose_state.fingerprints()
            self.term_digests = {name: digest(term, self.loose_state.known) for name, term in self.terms.items()}

    def lost(self) -> list[str]:
        """What making them again would not bring back, such as a count that a term keeps in a local variable."""
        changed = [
            f"A variable of the loss term {name!r}"
            for name, before in self.term_digests.items()
            if before is None or before != digest(self.terms[name], self.loose_state.known)
        ]
        return self.lost_before + changed
