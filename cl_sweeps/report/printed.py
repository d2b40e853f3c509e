"""The conclusion on the console. It is read from the report's folder, so that repeating a command stays quick."""

import shutil
import textwrap
from collections.abc import Set
from pathlib import Path

from cl_sweeps.store.layout import read_versioned

CONCLUSION = "conclusion.json"
MAX_PARAGRAPHS = 6


def print_conclusion(folder: Path, conditions: Set[str] | None = None) -> None:
    """Print the paragraphs that any of these conditions takes part in, or else all."""
    paragraphs = read_versioned(folder / CONCLUSION)["paragraphs"]
    texts = [one["text"] for one in paragraphs if conditions is None or not conditions.isdisjoint(one["conditions"])]
    if len(texts) > MAX_PARAGRAPHS:
        texts[MAX_PARAGRAPHS - 1 :] = [f"The report has {len(texts) - MAX_PARAGRAPHS + 1} more conclusions."]
    width = shutil.get_terminal_size((120, 0)).columns
    for text in texts:
        typed = text.replace("λ=", "lambda=")  # not every console can print Greek
        print(textwrap.fill(typed, width, break_long_words=False, break_on_hyphens=False), end="\n\n")
