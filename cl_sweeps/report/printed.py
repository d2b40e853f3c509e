"""The conclusion as a sweep prints it: read from the report's folder, so that repeating a command stays quick."""

from collections.abc import Set
from pathlib import Path

from cl_sweeps.store.layout import read_versioned

CONCLUSION = "conclusion.json"
MAX_PARAGRAPHS = 6


def conclusion_on(conditions: Set[str], folder: Path) -> list[str]:
    """The paragraphs that any of these conditions takes part in."""
    paragraphs = read_versioned(folder / CONCLUSION)["paragraphs"]
    found = [paragraph["text"] for paragraph in paragraphs if not conditions.isdisjoint(paragraph["conditions"])]
    if len(found) > MAX_PARAGRAPHS:
        found[MAX_PARAGRAPHS - 1 :] = [
            f"The report has the conclusions at {len(found) - MAX_PARAGRAPHS + 1} more settings."
        ]
    return found
