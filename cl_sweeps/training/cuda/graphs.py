"""Replay a task's steps as CUDA graphs, one for each shape of step."""

from collections.abc import Callable

import torch
from torch import Tensor

from cl_sweeps.training.row import Shape

# All graphs of a stream share one memory pool, since no tensor made in a step outlives it. A pool per task would be
# given back only when memory runs out, which is too late if that happens inside a capture.
_pool_owners: dict[torch.cuda.Stream, torch.cuda.CUDAGraph] = {}


class Graphs:
    """A shape's first step runs eagerly, which warms up kernels and lazy optimiser state; its second is captured."""

    def __init__(self, update: Callable[[Tensor, Shape], None]) -> None:
        self.update = update
        self.warm: set[Shape] = set()
        self.captured: dict[Shape, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def ready(self, values: Tensor, shape: Shape) -> tuple[torch.cuda.CUDAGraph, Tensor] | None:
        """The graph for this shape and the row that it reads; None if the step must run eagerly this time."""
        found = self.captured.get(shape)
        if found is None and shape in self.warm:
            found = self.captured[shape] = self.capture(values.clone(), shape)
        self.warm.add(shape)
        return found

    def capture(self, row: Tensor, shape: Shape) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        # `torch.cuda.graph` would wait for the whole device, and so for every run that shares it.
        graph = torch.cuda.CUDAGraph()
        owner = _pool_owners.get(torch.cuda.current_stream())
        graph.capture_begin(pool=None if owner is None else owner.pool(), capture_error_mode="thread_local")
        try:
            self.update(row, shape)
        finally:
            graph.capture_end()
        _pool_owners.setdefault(torch.cuda.current_stream(), graph)
        return graph, row
