"""A search's figures show each trial where it belongs."""

import pytest
from drawing import legend, texts
from records import save_tuned, sections_of

from cl_sweeps.store.layout import Store
from cl_sweeps.store.searches import Dimension, TrialRecord, write_search

RATES = Dimension(low=0.001, high=1.0, log=True)
TRIALS = [  # of five tasks, with stops after the second and the third
    (0.1, [90, 70, 60, 50, 40], False),
    (0.001, [90, 65], False),
    (1.0, [], True),
    (0.03, [90, 80, 70, 60, 55], False),
    (0.3, [90, 75, 61], False),
    (0.5, [90, 85, 75, 65], True),
    (0.01, [90, 78, 68, 58, 45], False),
]


@pytest.fixture
def search_figures(tmp_path, drawn):
    """Call it with a space, and the values of its further settings in each trial: the progress and the settings."""

    def draw(space, **values):
        search = save_tuned(tmp_path, "er", [50])
        search.space, search.winner = space, 3
        search.trials = [
            TrialRecord(
                values={"lr": rate} | {name: own[place] for name, own in values.items() if own[place] is not None},
                accuracies=accuracies,
                steps=1,
                diverged=diverged,
                runs=[],
            )
            for place, (rate, accuracies, diverged) in enumerate(TRIALS)
        ]
        write_search(Store(tmp_path), search)
        figures = drawn(*sections_of(tmp_path))
        return figures["search_progress"][0], figures[f"search_{search.name}"][0]

    return draw


def marks(axes):
    """By kind, the trials' places and scores. One that stands in the strip at the foot has only a place."""
    found = {}
    for line in axes.lines:
        scored = line.get_transform() == axes.transData
        if not line.get_label().startswith("_"):
            found.setdefault(line.get_label(), []).extend((x, y) if scored else x for x, y in line.get_xydata())
    return found


def test_each_panel_holds_the_scores_after_one_task(search_figures):
    _, canvas = search_figures({"lr": RATES})
    early, late = canvas.panels
    assert (early.get_title(), late.get_title()) == ("after task 2 of 5", "after task 5 of 5")
    assert marks(early) == {
        "trained to the end": [(0.1, 70), (0.03, 80), (0.01, 78)],
        "stopped early": [(0.001, 65), (0.3, 75)],
        "diverged": [(0.5, 85), 1.0],
        "preset": [(0.1, 70)],
        "winner": [(0.03, 80)],
    }
    assert marks(late) == {
        "trained to the end": [(0.1, 40), (0.03, 55), (0.01, 45)],
        "diverged": [0.5],
        "preset": [(0.1, 40)],
        "winner": [(0.03, 55)],
    }
    assert legend(canvas).keys() == marks(early).keys()
    assert late.get_xscale() == "log" and late.get_xlim() == early.get_xlim()
    assert [label.get_text() for label in late.get_xticklabels()] == ["0.001", "0.01", "0.1", "1"]


def test_progress_counts_only_final_scores(search_figures):
    canvas, _ = search_figures({"lr": RATES})
    found = marks(canvas.axes)
    assert [score for _, score in found["best so far"]] == [40, 40, 40, 55, 55, 55, 55]
    assert (found["stopped early"], found["diverged"], found["winner"]) == ([1, 4], [2, 5], [(3, 55)])


def test_choices_plain_intervals_and_presets_outside_their_range(search_figures):
    space = {"size": Dimension(choices=[128, 16]), "momentum": Dimension(low=0, high=0.9), "weight": RATES}
    _, canvas = search_figures(space, size=[32, *[16, 128] * 3], momentum=[0.99, *[0.5] * 6], weight=[0, *[0.1] * 6])
    size, momentum, weight = canvas.panels[3:]
    assert [label.get_text() for label in size.get_xticklabels()] == ["16", "32", "128"]
    assert (marks(size)["preset"], marks(size)["winner"]) == ([(1, 40)], [(0, 55)])
    assert momentum.get_xscale() == "linear" and momentum.get_xlim()[0] < 0 and momentum.get_xlim()[1] > 0.99
    assert "preset" not in marks(weight) and list(weight.lines[-1].get_ydata()) == [40, 40]
    assert size.get_ylim() == weight.get_ylim() and {"size", "momentum", "weight"} <= set(texts(canvas))


def test_a_preset_may_lack_a_searched_setting(search_figures):
    _, canvas = search_figures({"weight": RATES}, weight=[None, *[0.1] * 6])
    assert marks(canvas.panels[1])["trained to the end"] == [(0.1, 55), (0.1, 45)]


def test_only_the_searches_that_count_are_drawn(tmp_path, drawn):
    save_tuned(tmp_path, "er", [50], budget=6)
    newer = save_tuned(tmp_path, "er", [51], budget=20, chosen_at="2026-02-01")
    empty = save_tuned(tmp_path, "ncm", [40])
    write_search(Store(tmp_path), empty.model_copy(update={"space": {}}))
    names = [name for name in drawn(*sections_of(tmp_path)) if name.startswith("search")]
    assert names == ["search_progress", f"search_{newer.name}"]
