"""One run to be trained, named by what decides its result."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cl_sweeps.settings import Execution, Settings, Source


@dataclass(frozen=True)
class Job:
    settings: Settings
    source: Source
    execution: Execution
    data: str  # digest of the images and labels
    code: str  # digest of the code that trains it
    overrides: list[str]

    @cached_property
    def condition(self) -> str:
        """Shared by runs that differ only in their seed."""
        settings = canonical(self.settings.plain() | {"seed": None})
        content = [settings, list(self.settings.strategies), self.data, self.code]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]

    @cached_property
    def kind(self) -> str:
        """Shared by jobs that build the same modules and take the same steps: only weights, rates and seeds differ."""
        settings = self.settings
        strategies = {
            name: {
                key: bool(value) if isinstance(value, float) or value == settings.weight else value
                for key, value in spec.items()
            }
            for name, spec in settings.strategies.items()
        }
        rest = settings.model_dump(exclude={"seed", "weight", "lr", "strategies"})
        return repr((rest, strategies, self.data))

    @cached_property
    def name(self) -> str:
        settings = self.settings
        method = settings.method if settings.addon == "none" else f"{settings.method}_{settings.addon}"
        return re.sub(
            r"[^\w-]", "_", f"{method}-{settings.benchmark}-{self.condition}-seed{settings.seed}", flags=re.ASCII
        )

    def plain(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "condition": self.condition,
            "settings": self.settings.plain(),
            "source": self.source.model_dump(),
            "execution": self.execution.model_dump(),
            "data": self.data,
            "code": self.code,
            "overrides": self.overrides,
        }

    def encode(self) -> str:
        """The whole job as the value of one override, which is all that Hydra's launchers pass on."""
        return base64.b64encode(json.dumps(self.plain()).encode()).decode()

    @classmethod
    def decode(cls, text: str) -> "Job":
        return cls.from_plain(json.loads(base64.b64decode(text)))

    @classmethod
    def from_plain(cls, content: dict[str, Any]) -> "Job":
        models = Settings(**content["settings"]), Source(**content["source"]), Execution(**content["execution"])
        return cls(*models, content["data"], content["code"], content["overrides"])


def canonical(value: Any) -> Any:
    """One spelling for each number: 1.0 is 1, and -0.0 is 0."""
    if isinstance(value, dict):
        return {str(name): canonical(item) for name, item in value.items()}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
