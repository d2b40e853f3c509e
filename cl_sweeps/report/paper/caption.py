"""The caption of the paper's table."""

from collections import Counter
from collections.abc import Iterator
from itertools import starmap

from cl_sweeps.report.budgets import budgets, stand_ins, stopped_a_trial, tuning_sentences
from cl_sweeps.report.conditions import group_by
from cl_sweeps.report.contests import Contest, qualified
from cl_sweeps.report.names import benchmark_name
from cl_sweeps.report.paper.layout import Layout, shared_words
from cl_sweeps.report.scores import NLL, SCORES
from cl_sweeps.report.statistics import ALPHA
from cl_sweeps.report.tables.source import missing_seeds
from cl_sweeps.report.wording import capitalised, counted, joined, no_buffer, own_training, with_remark
from cl_sweeps.store.result import VALIDATION, scope

WORSE, UNTESTED = "†", "‡"
MAX_EXCEPTIONS = 4  # to the usual number of seeds, that a caption names


def subject(layout: Layout) -> str:
    """As in "Test accuracy and forgetting (%) on Split CIFAR-10"."""
    names = [SCORES[score].name for score in layout.scores]
    on_split = [place for place, score in enumerate(layout.scores) if score.path[0] != VALIDATION.path[0]]
    if on_split:
        names[on_split[0]] = f"{layout.contests[0].section.split} {names[on_split[0]]}"
    unit = "" if NLL in layout.scores else " (%)"
    benchmarks = set(map(layout.benchmark, layout.contests))
    return f"{capitalised(joined(names))}{unit}" + (f" on {benchmarks.pop()}" if len(benchmarks) == 1 else "")


def caption(layout: Layout, *, has_gaps: bool) -> str:
    """What follows the subject."""
    gaps = "A dash stands for no result." if has_gaps else ""
    return " ".join(filter(None, [seeds(layout), *marks(layout), gaps, *tuning(layout), *notes(layout)]))


def seeds(layout: Layout) -> str:
    counts = Counter(len(one.done) for _, one in layout.entries)
    usual = counts.most_common(1)[0][0]
    if counts.keys() == {1}:
        return "One seed each, so there is no deviation and no test."
    exceptions = [(contest, one) for contest, one in layout.entries if len(one.done) != usual]
    if len(exceptions) > MAX_EXCEPTIONS:
        over = f"{min(counts)} to {max(counts)} seeds"
    else:
        groups = group_by(exceptions, lambda entry: len(entry[1].done))
        named = "; ".join(f"{count} for {joined(starmap(layout.where, found))}" for count, found in groups.items())
        over = counted(usual, "seed") + (f" ({named})" if named else "")
    return f"Mean ± {'sample' if layout.options.sample else 'population'} standard deviation over {over}."


def marks(layout: Layout) -> Iterator[str]:
    rankings = [column.ranking for column in layout.columns]
    if any(len(ranking.order) > 1 for ranking in rankings):
        yield "The best of each column is in bold."
    if layout.tested:
        yield (
            f"{WORSE} marks those significantly worse than it (two-sided t-test paired by seed, p < {ALPHA} "
            "after Bonferroni's correction for the number of its rivals)."
        )
    if any(ranking.is_untested(one) for ranking in rankings for one in ranking.gaps):
        if layout.tested:
            yield f"{UNTESTED} marks those not tested against it, for too few shared seeds or a constant gap."
        elif any(len(one.done) > 1 for _, one in layout.entries):  # otherwise the sentence on seeds has said so
            yield "No gap was tested: that takes two shared seeds or more, and a gap that varies over them."
    if any(ranking.reversals for ranking in rankings):
        yield "A column is not ranked if its best mean is behind another on the seeds that both have."
    if obstacles := [ranking.obstacle for ranking in rankings if ranking.obstacle]:
        yield f"Columns whose rows differ in {joined(obstacles)} are not ranked."
    if bounds := [layout.title(contest, one) for contest, one in layout.entries if one.is_upper_bound]:
        yield f"The upper bound, {joined(bounds)}, is not ranked."


def tuning(layout: Layout) -> Iterator[str]:
    conditions = dict.fromkeys(one for _, one in layout.entries)
    budget, presets = budgets(conditions), stand_ins(conditions)
    titles = {one: title for _, one, title in layout.told_apart(lambda _, one: (budget[one], one in presets))}
    yield from tuning_sentences(titles)
    winners = {one: one.search for one in titles if one.search and one.tuned}
    everywhere = all(not winners.keys().isdisjoint(contest.entrants) for contest in layout.contests)
    if everywhere and len({one.method for one in winners}) < len(winners):
        yield "Each benchmark and buffer was tuned separately."
    if all(search.stops for search in winners.values()) and any(map(stopped_a_trial, winners.values())):
        yield "Weak trials were stopped early."
    if winners and not any(one.values().keys() & set(search.seeds) for one, search in winners.items()):
        yield "The winners were retrained on fresh seeds."


def notes(layout: Layout) -> Iterator[str]:
    if everywhere := shared_words(layout.contests):
        yield f"Throughout, {', '.join(qualified(everywhere, layout.contests))}."
    for benchmark in dict.fromkeys(contest.section.benchmark for contest in layout.contests):
        if words := [word for word in layout.in_caption[benchmark] if word not in everywhere]:
            words = qualified(words, layout.by_benchmark[benchmark])
            yield f"On {benchmark_name(benchmark, layout.choices.names)}, {', '.join(words)}."
    entries = [(contest, one, layout.title(contest, one)) for contest, one in layout.entries]
    yield no_buffer(entries)
    yield own_training(layout.told_apart(Contest.own_effort))
    if failed := [title for _, one, title in entries if one.has_failed_seeds]:
        yield f"Failed seeds are left out for {joined(failed)}."
    if none := [with_remark(layout.where(contest, one), missing_seeds(one)) for contest, one in layout.without_result]:
        yield f"No seed has a result for {joined(none)}."
    if fixed := [title for _, one, title in entries if one.repeats(one.scores(layout.scores[0]).values())]:
        yield f"Every seed gave the same result for {joined(fixed)}."
    yield scope([result for _, one in layout.entries for result in one.results])
