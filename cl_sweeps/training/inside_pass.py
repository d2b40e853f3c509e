"""What a checkpoint needs inside a task's only pass, beyond what it needs at the end of an epoch.

A run that resumes there goes back to the task's start, and runs the hooks that plan the pass again. That brings back
the plan and whatever else those hooks make. Only then does it load the state that the steps had reached.
"""

from typing import Any

import torch

from cl_sweeps.training.blocks import BlockRunner
from cl_sweeps.training.device import CPU, generator_states, set_generator_states
from cl_sweeps.training.fingerprints import digest
from cl_sweeps.training.loose_state import pack, unpack
from cl_sweeps.training.progress import Progress


class PassStart:
    """Made just before the first step, or the first after resuming, to tell later what the steps have changed."""

    def __init__(self, runner: BlockRunner) -> None:
        self.runner = runner
        self.learner = runner.learner
        self.loose_state = runner.learner.loose_state
        self.attributes = self.loose_state.fingerprints()
        self.transients = self.loose_state.transient_digests()
        self.augmenters = self.augmenter_digests()
        self.buffer_shapes = {name: buffer.shape for name, buffer in self.unsaved_buffers().items()}

    def unsaved_buffers(self) -> dict[str, torch.Tensor]:
        """Those registered with `persistent=False`, which an epoch may count in and the next one clear."""
        saved = self.learner.state_dict()
        return {name: buffer for name, buffer in self.learner.named_buffers() if name not in saved}

    def augmenter_digests(self) -> dict[str, bytes | None]:
        return {name: digest(augment, self.loose_state.known) for name, augment in self.runner.shapes[0].augmenters}

    def changes(self) -> tuple[dict[str, Any], list[str]]:
        """What `go_to` needs, and the names of what cannot be saved. Call it at the end of a block of steps."""
        learner, update = self.learner, self.runner.update
        transients, lost = self.loose_state.transient_changes(self.transients)
        lost += [
            f"A variable of the function that augments {name!r}"
            for name, now in self.augmenter_digests().items()
            if now is None or now != self.augmenters[name]
        ]
        buffers = self.unsaved_buffers()
        lost += [name for name, buffer in buffers.items() if buffer.shape != self.buffer_shapes.get(name)]
        content = {
            "transients": transients,
            "buffers": buffers,
            "gradients": {name: one.grad for name, one in learner.named_parameters() if one.grad is not None},
            "rate": learner.lr,
            "losses": update.log,
            "with_gradient": sorted(update.with_gradient),
            "vetted": sorted(update.vetted),
            # Each step seeds the generators, but a hook of Lightning's may draw from them before it.
            "generators": pack(generator_states(learner.device), set(), CPU) if self.runner.watched else None,
        }
        return content, lost

    def go_to(self, progress: Progress, content: dict[str, Any]) -> None:
        learner, update = self.learner, self.runner.update
        self.runner.timeline.advance(progress.position)
        self.loose_state.restore_values(content["transients"])
        for name, values in content["buffers"].items():
            learner.get_buffer(name).copy_(values)
        for name, parameter in learner.named_parameters():
            gradient = content["gradients"].get(name)
            parameter.grad = None if gradient is None else gradient.to(learner.device)
        update.set_rate(content["rate"])
        update.log.copy_(content["losses"])
        update.with_gradient, update.vetted = set(content["with_gradient"]), set(content["vetted"])
        if content["generators"] is not None:
            set_generator_states(unpack(content["generators"], CPU), learner.device)
        learner.logged.take()  # the hooks have logged again what the history has already
        rows = [row for row in progress.history if row["task"] == learner.task.number and "loss/total" in row]
        latest = {name: value for row in rows for name, value in row.items()}
        learner.trainer.callback_metrics.update({name: torch.tensor(value) for name, value in latest.items()})
