"""How much tuning each condition had, in words."""

from collections.abc import Collection, Iterator, Mapping

from cl_sweeps.report.conditions import Condition, group_by
from cl_sweeps.report.wording import counted, joined
from cl_sweeps.store.searches import SearchRecord

NONE, EXEMPT = "none", "nothing to tune"
WHO_WENT_ON = (
    "At a stop, trials were ranked by a score that discounts the newest task, so one with a lower accuracy may have "
    "gone on. The preset always did."
)


def is_exhausted(search: SearchRecord) -> bool:
    """Whether it ended early, since every further trial would have repeated one."""
    return len(search.trials) < search.budget


def stopped_a_trial(search: SearchRecord) -> bool:
    return any(len(trial.accuracies) < search.tasks and not trial.diverged for trial in search.trials)


def validation_images(search: SearchRecord) -> str:
    return search.validation if isinstance(search.validation, str) else f"{100 * search.validation:g}%"


def trials_made(search: SearchRecord) -> str:
    words = counted(len(search.trials), "trial")
    if len(search.seeds) > 1:
        words += f" of {len(search.seeds)} seeds each"
    return f"{words} that exhausted the search space" if is_exhausted(search) else words


def procedure(search: SearchRecord) -> list[str]:
    return [
        "early stopping" if search.stops else "no early stopping",
        f"{validation_images(search)} validation images",
        f"the {search.sampler} sampler",
    ]


def budgets(conditions: Collection[Condition]) -> dict[Condition, str]:
    """For each, its trials, and whatever in its search's procedure is not the same for all."""
    procedures = [procedure(one.search) for one in conditions if one.search and one.tuned]
    shared = {words[0] for words in zip(*procedures, strict=True) if len(set(words)) == 1}

    def budget(one: Condition) -> str:
        if one.search is None:
            return "an earlier search" if one.tuning else NONE
        if not one.tuned:
            return EXEMPT
        own = joined(words for words in procedure(one.search) if words not in shared)
        return f"{trials_made(one.search)}, with {own}," if own else trials_made(one.search)

    return {one: budget(one) for one in conditions}


def stand_ins(conditions: Collection[Condition]) -> list[Condition]:
    """The presets that lost a search, whose winner is not among these conditions."""
    present = {one.id for one in conditions}
    return [one for one in conditions if one.beaten_by and one.beaten_by not in present]


def tuning_sentences(titles: Mapping[Condition, str]) -> Iterator[str]:
    """The tuning of these conditions, and whether it was equal. An untuned upper bound is no one's rival."""
    if presets := stand_ins(titles):
        names = joined(titles[one] for one in presets)
        yield f"The untuned preset stands in for {names}, whose search has a winner with no result here."
    rivals = [one for one in titles if (one.tuning or not one.is_upper_bound) and one not in presets]
    groups = group_by(rivals, budgets(rivals).__getitem__)
    named = {budget: joined(titles[one] for one in found) for budget, found in groups.items()}
    exempt = named.pop(EXEMPT, None)
    if named.keys() <= {NONE}:
        if named:
            yield f"The {'other ' if presets else ''}methods were not tuned by a search."
        return
    if len(named) == 1:
        kind = "other " if presets else "ranked " if len(rivals) < len(titles) else ""
        subject = "It" if len(titles) == 1 else f"Each {kind}method"
        sentence = f"{subject} was tuned on validation data, with {next(iter(named))}"
    else:
        # A search that exhausted its space was not given less.
        tuned = [one for budget in named for one in groups[budget]]
        allowed = {one.search.budget * len(one.search.seeds) if one.search else one.tuning for one in tuned}
        verdict = "was unequal, which favours those with more" if len(allowed) > 1 else "was not the same for all"
        listed = "; ".join(f"{budget} for {names}" for budget, names in named.items())
        sentence = f"Tuning on validation data {verdict} ({listed})"
    yield f"{sentence}; there was nothing to tune in {exempt}." if exempt else f"{sentence}."
