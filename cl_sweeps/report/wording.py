"""Phrases that the conclusion and the caption of the paper's table share."""

from collections.abc import Iterable
from itertools import starmap

from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.contests import Contest
from cl_sweeps.store.labels import assignment

MAX_LISTED = 6

Entry = tuple[Contest, Condition, str]  # an entrant, with its title


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def joined(items: Iterable[str], most: int = MAX_LISTED) -> str:
    """As in "ER, DER++ and BFP". Each is named once, and a long list ends with a count."""
    found = list(dict.fromkeys(items))
    if len(found) > most:
        found[most - 1 :] = [f"{len(found) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))


def no_buffer(entries: Iterable[Entry]) -> str:
    """A sentence on the rivals that have no use for their contest's buffer."""
    without = [
        title
        for contest, one, title in entries
        if contest.buffer and one.shown["buffer"] == "null" and not one.is_upper_bound
    ]
    return f"No buffer is used by {joined(without)}." if without else ""


def with_remark(title: str, remark: str) -> str:
    """As in "ER (epochs=20)" and "ER (tuned, epochs=20)"."""
    return f"{title[:-1]}, {remark})" if title.endswith(")") else f"{title} ({remark})"


def own_training(entries: Iterable[Entry]) -> str:
    """A sentence on those whose preset or search gave them their own length of training. It leaves none out."""
    own = [
        with_remark(title, ", ".join(starmap(assignment, effort.items())))
        for contest, one, title in entries
        if (effort := contest.own_effort(one))
    ]
    return f"Training differs for {joined(own, most=len(own))}." if own else ""
