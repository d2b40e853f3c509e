"""What a report is asked to show."""

import re
from dataclasses import dataclass, field

from cl_sweeps.report.choices import Choices
from cl_sweeps.store.job import digest

MAX_FOLDER_NAME = 80


@dataclass(frozen=True)
class Options:
    baseline: str | None = None
    only: str | None = None
    sample: bool = False
    validation: bool = False
    older: bool = False
    choices: Choices = field(default_factory=Choices)  # from the store's paper.yaml

    @property
    def deviation(self) -> str:
        return f"{'sample' if self.sample else 'population'} deviation"

    @property
    def folder(self) -> str:
        """Each choice of runs, scores or comparisons has a folder of its own, as in report-only-er,ider."""
        words = ["report"]
        if self.only is not None:
            words += ["only", self.only]
        if self.baseline is not None:
            words += ["baseline", self.baseline]
        if self.validation:
            words.append("validation")
        if self.older:
            words.append("older")
        whole = "-".join(words).replace(" ", "_")
        safe = re.sub(r"[^a-z0-9_,.=+-]", "_", whole.lower())[:MAX_FOLDER_NAME].rstrip(".")
        return safe if safe == whole else f"{safe}-{digest(words)[:6]}"

    def departures(self) -> list[str]:
        """Sentences on how this report differs from the main one."""
        sentences = []
        if self.only is not None:
            sentences.append(f"Filtered: only the conditions that match “{self.only}”.")
        if self.baseline is not None:
            sentences.append(f"Comparisons are with the baseline “{self.baseline}”.")
        if self.validation:
            sentences.append("All scores are on validation images, and runs without them are left out.")
        if self.older:
            sentences.append("Runs of other versions of the code are included, and marked “(older)”.")
        return sentences
