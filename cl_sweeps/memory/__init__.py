"""The replay memory: slots that hold data set indices, and the policies that fill them."""

from cl_sweeps.memory.at_task_end import Herding, PerClass, PerTask, Shrinking
from cl_sweeps.memory.base import Memory
from cl_sweeps.memory.clustered import Clustered
from cl_sweeps.memory.streaming import Balanced, Greedy, Reservoir

POLICIES: dict[str, type[Memory]] = {
    "reservoir": Reservoir,
    "balanced": Balanced,
    "greedy": Greedy,
    "per_class": PerClass,
    "per_task": PerTask,
    "shrinking": Shrinking,
    "herding": Herding,
    "clustered": Clustered,
}

__all__ = ["POLICIES", "Memory"]
