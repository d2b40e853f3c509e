"""What a strategy may need of the stream and the memory. Each check is for `build`, and refuses with the reason."""

from cl_sweeps.errors import SettingError
from cl_sweeps.memory import POLICIES
from cl_sweeps.training.learner import Learner


def require_disjoint_tasks(learner: Learner) -> None:
    if learner.settings.stream.gcil is not None:
        raise SettingError(
            f"method={learner.settings.method} needs each class to belong to one task, and in GCIL classes recur. "
            "Choose another method or benchmark."
        )


def require_memory(learner: Learner, reason: str) -> None:
    if not learner.memory.capacity:
        raise SettingError(f"method={learner.settings.method} needs buffer above 0: {reason}.")


def require_policy(learner: Learner, reason: str, *, streaming: bool) -> None:
    """A policy that is offered images one by one, or else one that chooses when a task ends."""
    if learner.memory.streaming != streaming:
        choices = ", ".join(name for name, policy in POLICIES.items() if policy.streaming == streaming)
        raise SettingError(
            f"method={learner.settings.method} cannot use memory={learner.settings.memory}: {reason}. "
            f"Choose from: {choices}."
        )
