"""Fast, resumable sweeps for continual-learning research.

The names below are imported on first use, so that `--help` and reports start without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cl_sweeps.api import run
    from cl_sweeps.data.scenarios.scenario import Task
    from cl_sweeps.errors import SettingError
    from cl_sweeps.memory.base import Memory
    from cl_sweeps.predict.model import load
    from cl_sweeps.store.frame import results
    from cl_sweeps.training.learner import Learner
    from cl_sweeps.training.needs import Needs
    from cl_sweeps.training.plan import Plan
    from cl_sweeps.training.retrieval import Retrieval
    from cl_sweeps.training.step import Step
    from cl_sweeps.training.strategy import Strategy, Term

__version__ = "0.5.0"
__all__ = [
    "Learner",
    "Memory",
    "Needs",
    "Plan",
    "Retrieval",
    "SettingError",
    "Step",
    "Strategy",
    "Task",
    "Term",
    "load",
    "results",
    "run",
]

_HOMES = {
    "Learner": "training.learner",
    "Memory": "memory.base",
    "Needs": "training.needs",
    "Plan": "training.plan",
    "Retrieval": "training.retrieval",
    "SettingError": "errors",
    "Step": "training.step",
    "Strategy": "training.strategy",
    "Task": "data.scenarios.scenario",
    "Term": "training.strategy",
    "load": "predict.model",
    "results": "store.frame",
    "run": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cl_sweeps' has no attribute {name!r}")
    return getattr(import_module(f"cl_sweeps.{_HOMES[name]}"), name)
