"""Fast, resumable sweeps for continual-learning research.

The names below are imported on first use, so that `--help` and reports start without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cl_sweeps.api import run
    from cl_sweeps.errors import SettingError
    from cl_sweeps.predict.model import load
    from cl_sweeps.training.learner import Learner
    from cl_sweeps.training.plan import Plan
    from cl_sweeps.training.step import Step
    from cl_sweeps.training.strategy import Strategy, Term

__version__ = "0.1.0"
__all__ = ["Learner", "Plan", "SettingError", "Step", "Strategy", "Term", "load", "run"]

_HOMES = {
    "Learner": "training.learner",
    "Plan": "training.plan",
    "SettingError": "errors",
    "Step": "training.step",
    "Strategy": "training.strategy",
    "Term": "training.strategy",
    "load": "predict.model",
    "run": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cl_sweeps' has no attribute {name!r}")
    return getattr(import_module(f"cl_sweeps.{_HOMES[name]}"), name)
