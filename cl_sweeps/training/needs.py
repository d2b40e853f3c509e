"""The one place where a strategy declares what it is compatible with. A run that does not fit is refused at launch."""

from dataclasses import dataclass

from cl_sweeps import parts
from cl_sweeps.errors import SettingError
from cl_sweeps.training.components import find
from cl_sweeps.training.learner import Learner


@dataclass(frozen=True, kw_only=True)
class Needs:
    """A text is the reason for a need, which the refusal quotes. An empty one means no such need."""

    disjoint_tasks: bool = False  # each class belongs to one task
    new_classes: str = ""  # later tasks that bring classes of their own, which a domain stream lacks
    images: str = ""  # pixels, which a run with an encoder lacks
    encoder: str = ""  # a frozen encoder's features
    memory: str = ""  # a buffer above 0
    streaming_memory: str = ""  # a policy that is offered images one by one
    task_end_memory: str = ""  # a policy that chooses when a task ends
    fresh_optimizer: str = ""  # optimizer.restart=true
    class_mean_readouts: tuple[str, ...] = ()  # those of its readouts that need room for an image of each class


def has_room_for_every_class(learner: Learner) -> bool:
    return learner.memory.capacity >= learner.scenario.tasks[-1].seen.stop


def verify_needs(needs: Needs, learner: Learner) -> None:
    settings, memory = learner.settings, learner.memory
    run = f"method={settings.method}" + ("" if settings.addon == "none" else f" addon={settings.addon}")
    if (needs.new_classes or needs.disjoint_tasks) and learner.scenario.domains is not None:
        raise SettingError(
            f"{run} has no meaning under scenario=domains, where every task has the same classes: "
            f"{needs.new_classes or 'it needs each class to belong to one task'}. Choose another method."
        )
    if needs.disjoint_tasks and not learner.scenario.disjoint:
        raise SettingError(
            f"{run} needs each class to belong to one task, and in this benchmark classes recur. "
            "Choose another method or benchmark."
        )
    if needs.images and settings.encoder is not None:
        raise SettingError(f"{run} cannot use encoder=, which leaves it only features: {needs.images}.")
    if needs.encoder and settings.encoder is None:
        raise SettingError(
            f"{run} needs a pretrained model: {needs.encoder}. "
            "Add one, as in encoder=vit_small_patch16_224.augreg_in21k."
        )
    if needs.memory and settings.memory is None:
        raise SettingError(f"{run} needs a memory: {needs.memory}. Use a method that has one.")
    if needs.memory and not memory.capacity:
        raise SettingError(f"{run} needs buffer above 0: {needs.memory}.")
    if reason := needs.task_end_memory if memory.streaming else needs.streaming_memory:
        others = [name for name in parts.names("memory") if find(name, "memory").streaming != memory.streaming]
        raise SettingError(f"{run} cannot use memory={settings.memory}: {reason}. Choose from: {', '.join(others)}.")
    if needs.fresh_optimizer and not settings.optimizer.restart:
        raise SettingError(f"{run} needs optimizer.restart=true: {needs.fresh_optimizer}.")
    if settings.readout in needs.class_mean_readouts and not has_room_for_every_class(learner):
        classes = learner.scenario.tasks[-1].seen.stop
        raise SettingError(
            f"{run} predicts by the mean of each class's stored images (readout={settings.readout}), and "
            f"buffer={memory.capacity} cannot hold one for each of {classes} classes. Use at least buffer={classes}."
        )
