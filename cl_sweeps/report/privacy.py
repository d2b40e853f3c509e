"""A report is made to be passed on, so it shows no folder of the user's, no address in full, and no secret."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from cl_sweeps.report.records import Reader

HIDDEN = "hidden"
SHORTEST_TOKEN = 8  # characters. A shorter one may be a word, as in cls_token=mean or password=none

SECRET = r"(?:api|access|private|secret)[_-]?key|token|secret|password|passwd|credentials?|authorization"
SECRET_NAME = re.compile(rf"(?:{SECRET})$", re.IGNORECASE)
SECRET_IN_TEXT = re.compile(
    rf"""(?P<lead>(?P<name>{SECRET})["']?(?:=|: ?)["']?(?:Basic |Bearer )?)(?P<value>[^\s"',;]+)""", re.IGNORECASE
)
ADDRESS = re.compile(r"""\b([a-z][a-z0-9+]*://)(?:[^\s/]*@)?([\w.:-]*\w)?(?:[/?#][^\s"')]*)?""")
NAME = r"""[^/\\\s"',;:]+"""
FOLDER = rf"(?:{NAME}(?: (?![.~])|'(?=\w)))*{NAME}[/\\]+"  # it may have spaces and apostrophes
ROOT = r"(?:(?:~\w*|\.\.|[A-Za-z]:|\\)[/\\]|(?<!:)/|/(?!/))[/\\]*"  # not the // of an address
PATH = re.compile(rf"""(?<![^\s"'`=:,(\[{{]){ROOT}(?:{FOLDER})+({NAME})[/\\]*""")
HOME = re.compile(r"(?:[A-Za-z]:)?[/\\]+(?:home|Users)[/\\]+[^/\\]+[/\\]*")


def shortened_path(found: re.Match[str]) -> str:
    """A home folder's own name is the user's."""
    return "~" if HOME.fullmatch(found[0]) else f"…/{found[1]}"


def looks_secret(name: str, value: str) -> bool:
    return bool(SECRET_NAME.search(name)) and (len(value) >= SHORTEST_TOKEN or "token" not in name.lower())


def without_secret(found: re.Match[str]) -> str:
    return found["lead"] + HIDDEN if looks_secret(found["name"], found["value"]) else found[0]


class Mask:
    """Values that differ still differ when masked, so that no two conditions come to look alike."""

    def __init__(self, store: Path) -> None:
        self.store = store
        self.originals: defaultdict[str, list[str]] = defaultdict(list)  # by what stands for them
        self.values: dict[tuple[str, str], str] = {}  # by a setting's name and value

    def text(self, text: str) -> str:
        for secret in self.originals[HIDDEN]:
            if len(secret) >= SHORTEST_TOKEN:
                text = text.replace(secret, HIDDEN)
        text = SECRET_IN_TEXT.sub(without_secret, text)
        text = re.sub(rf"{re.escape(str(self.store))}(?![\w.-])", "STORE", text)
        return PATH.sub(shortened_path, ADDRESS.sub(r"\1\2/…", text))

    def value(self, name: str, value: str) -> str:
        masked = HIDDEN if value and looks_secret(name, value) else self.text(value)
        if masked == value:
            return value
        alike = self.originals[masked]
        if value not in alike:
            alike.append(value)
        place = alike.index(value)
        return f"{masked}~{place + 1}" if place else masked

    def settings(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self.settings(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.settings(item, name) for item in value]
        if not isinstance(value, str):
            return value
        if (name, value) not in self.values:
            self.values[name, value] = self.value(name, value)
        return self.values[name, value]


def hide_private(reader: Reader, mask: Mask) -> None:
    """Before any label is made, so that tables and figures are covered too."""
    for record in reader.records:
        record.content["settings"] = mask.settings(record.content["settings"])
        origin = record.content["origin"]
        origin["follows_seed"] = mask.settings(origin["follows_seed"])
    for search in reader.searches:
        for name, dimension in search.space.items():
            search.space[name] = dimension.model_copy(update={"choices": mask.settings(dimension.choices, name)})
        for trial in search.trials:
            trial.values = mask.settings(trial.values)
    # Last, when every secret setting is known: these may quote one.
    for search in reader.searches:
        search.label = mask.text(search.label)
    for record in reader.records:
        record.failure = record.failure and mask.text(record.failure)
