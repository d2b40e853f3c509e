"""Phrases that the conclusion and the caption of the paper's table share."""

from collections.abc import Iterable, Iterator, Mapping

from cl_sweeps.report.conditions import Condition, group_by
from cl_sweeps.report.contests import Contest

MAX_LISTED = 6


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def joined(items: Iterable[str]) -> str:
    """As in "ER, DER++ and BFP". Each is named once, and a long list ends with a count."""
    found = list(dict.fromkeys(items))
    if len(found) > MAX_LISTED:
        found[MAX_LISTED - 1 :] = [f"{len(found) - MAX_LISTED + 1} others"]
    return " and ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))


def budget_of(condition: Condition) -> str:
    """How much tuning it had."""
    if condition.search is None:
        return "an earlier search" if condition.tuning else "none"
    return counted(condition.search.budget, "trial") if condition.tuned else "nothing to tune"


def tuning_sentence(titles: Mapping[Condition, str]) -> str:
    """The tuning budget of these conditions, and whether it was equal. An untuned upper bound is no one's rival."""
    rivals = [one for one in titles if one.tuning or not one.is_upper_bound]
    groups = group_by(rivals, budget_of)
    names = {budget: joined(titles[one] for one in found) for budget, found in groups.items()}
    exempt = names.pop("nothing to tune", None)
    if names.keys() <= {"none"}:
        return "The methods were not tuned by a search." if names else ""
    if len(names) == 1:
        subject = "It" if len(titles) == 1 else "Each method" if len(rivals) == len(titles) else "Each ranked method"
        sentence = f"{subject} was tuned on validation data, with {next(iter(names))}"
    else:
        budgets = "; ".join(f"{budget} for {listed}" for budget, listed in names.items())
        sentence = f"Tuning on validation data was unequal, which favours those with more ({budgets})"
    return f"{sentence}; there was nothing to tune in {exempt}." if exempt else f"{sentence}."


def own_terms(entries: list[tuple[Contest, Condition, str]]) -> Iterator[str]:
    """Sentences on those that have no use for their contest's buffer, or their own length of training."""
    if without := [title for contest, one, title in entries if contest.buffer and one.shown["buffer"] == "null"]:
        yield f"No buffer is used by {joined(without)}."
    efforts = [(title, contest.own_effort(one)) for contest, one, title in entries]
    if own := [f"{title} ({', '.join(words)})" for title, words in efforts if words]:
        yield f"Training differs for {joined(own)}."
