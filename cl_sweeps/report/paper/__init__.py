"""The paper's table: a row for each method, and a column for each benchmark, buffer and score."""

from cl_sweeps.report.conditions import Condition
from cl_sweeps.report.contests import Contest
from cl_sweeps.report.formats import Heading, Numbers, Row, Table, spread, written
from cl_sweeps.report.options import Options
from cl_sweeps.report.paper.caption import UNTESTED, WORSE, caption, subject
from cl_sweeps.report.paper.layout import Column, Layout
from cl_sweeps.report.scores import LOWER, NLL, SCORES
from cl_sweeps.report.wording import capitalised
from cl_sweeps.store.result import MIN_ACCURACY, Score


def headings(layout: Layout) -> dict[str, Heading]:
    """For each column, under a name of its own. The caption names a benchmark or a score that all share."""
    several_benchmarks = len(set(map(layout.benchmark, layout.contests))) > 1
    found: dict[str, Heading] = {}
    for column in layout.columns:
        levels = layout.place(column.contest)
        if len(layout.scores) > 1 or len(layout.contests) == 1:
            levels.append(score_name(layout, column.score))
        name = ", ".join(filter(None, levels if several_benchmarks else levels[1:])) or levels[0]
        found[f"{name} ({len(found) + 1})" if name in found else name] = Heading(levels, SCORES[column.score])
    return found


def score_name(layout: Layout, score: Score) -> str:
    name = layout.choices.names.get(score.title, score.title if score == MIN_ACCURACY else capitalised(score.title))
    return f"{name} {'↓' if SCORES[score].direction == LOWER else '↑'}"


def cell(layout: Layout, column: Column, one: Condition) -> Numbers | None:
    """Means that print alike are all in bold, unless a test tells them apart."""
    ranking, spec = column.ranking, f".{layout.choices.decimals + (column.score == NLL)}f"
    values = list(ranking.scores.get(one, {}).values())
    cell = spread(values[:1] if one.repeats(values) else values, sample=layout.options.sample, spec=spec)
    if cell is None:
        return None
    worse = ranking.is_worse(one)
    ranked = len(ranking.order) > 1 and not one.is_upper_bound
    mean = written(ranking.means[one], spec)
    best = ranked and not worse and mean == written(ranking.means[ranking.order[0]], spec)
    p = ranking.gaps[one].adjusted if one in ranking.gaps else None
    more = {" n": len(values), " best": int(best), " p against best": p}
    mark = WORSE if worse else UNTESTED if layout.tested and ranking.is_untested(one) else ""
    return Numbers(cell.text, cell.values | more, bold=best, mark=mark, anchor=one.id)


def rows(layout: Layout, names: list[str]) -> list[Row]:
    """In the order that the user gave, or else with the baselines first and the upper bound last."""

    def order(entry: tuple[Contest, Condition]) -> tuple[object, ...]:
        one = entry[1]
        if layout.choices.methods:
            return (layout.choices.methods.index(one.method),)
        return one.is_upper_bound, one.method_order

    def key(contest: Contest, one: Condition) -> tuple[str, str]:
        return one.method, contest.title(one, say_tuned=layout.mixed)

    entrants = [(contest, one) for contest in layout.contests for one in contest.entrants]
    found: dict[tuple[str, str], Row] = {
        key(*entry): {"Method": layout.title(*entry), **dict.fromkeys(names)} for entry in sorted(entrants, key=order)
    }
    for name, column in zip(names, layout.columns, strict=True):
        for one in column.contest.entrants:
            found[key(column.contest, one)][name] = cell(layout, column, one)
    failed = {key(contest, one) for contest, one in entrants if one.has_failed_seeds}
    return [row for which, row in found.items() if which in failed or any(row[name] for name in names)]


def paper_table(contests: list[Contest], options: Options) -> Table | None:
    layout, choices = Layout(contests, options), options.choices
    if not layout.columns:
        return None
    above = headings(layout)
    body = rows(layout, list(above))
    title = choices.caption.strip().removesuffix(".") if choices.caption else subject(layout)
    text = caption(layout, has_gaps=any(None in row.values() for row in body))
    return Table("table", title, [text], body, label=choices.label, headings=above)
