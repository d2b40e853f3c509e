"""The winners of searches in labels, comparisons and tables."""

import pytest
from records import findings_of, make_result, pairs, save, save_tuned, save_tuned_store, sections_of, seeds_of, table

from cl_sweeps.report.options import Options
from cl_sweeps.report.records import Reader
from cl_sweeps.report.scores import meaning
from cl_sweeps.report.tables import Tables
from cl_sweeps.store.labels import labels
from cl_sweeps.store.layout import Store
from cl_sweeps.store.searches import Dimension, write_search

SCORES = [60, 61, 63]


def labels_of(root, **options):
    return [row["condition"] for row in table(root, "results", **options)]


def test_a_winner_is_labelled_tuned_and_leaves_its_presets_label_alone(tmp_path):
    save(tmp_path, seeds_of("derpp", SCORES, **{"lambda": 0.1}))
    save_tuned(tmp_path, "derpp", SCORES, budget=20, **{"lambda": 0.1})
    save_tuned(tmp_path, "derpp", SCORES, budget=30, chosen_at="2026-02-01", **{"lambda": 0.1})
    expected = ["derpp lambda=0.1 buffer=200", "derpp buffer=200 tuned", "derpp buffer=200 tuned-earlier"]
    assert labels_of(tmp_path) == expected
    assert pairs(tmp_path) == {(expected[1], expected[0])}
    assert not table(tmp_path, "best_lambda") and not table(tmp_path, "not_compared")
    assert [row["trials"] for row in table(tmp_path, "winners", only="tuned")] == ["30"]


def test_a_preset_that_won_keeps_its_place_in_a_sweep(tmp_path):
    save_tuned(tmp_path, "derpp", SCORES, budget=1, **{"lambda": 0.1})
    save(tmp_path, seeds_of("derpp", SCORES, **{"lambda": 1.0}))
    assert [row["tried"] for row in table(tmp_path, "best_lambda")] == ["0.1, 1"]


def test_a_preset_that_won_is_compared_with_the_tuned_and_the_untuned(tmp_path):
    save_tuned(tmp_path, "derpp", SCORES, budget=1, **{"lambda": 0.1})
    save_tuned(tmp_path, "er", SCORES)
    save(tmp_path, seeds_of("er", SCORES) + seeds_of("derpp", SCORES, buffer=500, **{"lambda": 0.1}))
    won = "derpp buffer=200 tuned"
    against_er = {(won, "er buffer=200"), (won, "er buffer=200 tuned")}
    assert pairs(tmp_path) >= {*against_er, ("derpp lambda=0.1 buffer=500", won)}
    assert pairs(tmp_path, baseline="er") >= against_er


def test_presets_that_all_won_are_compared_once(tmp_path):
    for buffer in (200, 500):
        save_tuned(tmp_path, "er", SCORES, budget=1, buffer=buffer)
    assert len(sections_of(tmp_path)[0].families("buffer")) == len(table(tmp_path, "comparisons")) == 1


def test_an_argument_that_follows_a_searched_one_is_not_in_the_label(tmp_path):
    search = save_tuned(tmp_path, "bfp", SCORES)
    strategies = {"dark": {"_target_": "dark", "weight": 0.23}, "projection": {"_target_": "p", "logits": 0.23, "x": 2}}
    result = make_result("bfp", strategies=strategies)
    result["origin"]["departures"] = [
        f"strategies.{name}" for name in ("dark.weight", "projection.logits", "projection.x")
    ]
    search.space, search.condition = {"strategies.dark.weight": Dimension(low=0.1, high=1.0)}, result["condition"]
    assert list(labels([result], [search]).values()) == ["bfp buffer=200 projection.x=2 tuned"]


def test_a_method_with_nothing_to_tune_is_not_called_tuned(tmp_path):
    search = save_tuned(tmp_path, "ncm", SCORES, budget=1)
    write_search(Store(tmp_path), search.model_copy(update={"space": {}, "trials": [], "winner": None}))
    assert labels_of(tmp_path) == ["ncm buffer=200"]
    assert not table(tmp_path, "winners")
    save_tuned(tmp_path, "er", SCORES)
    assert "with 12 trials; there was nothing to tune in NCM." in findings_of(tmp_path).tables[0].caption


def test_tuned_methods_meet_their_tuned_baseline_at_the_same_buffer(tmp_path):
    save_tuned_store(tmp_path)
    save(tmp_path, seeds_of("er", SCORES) + seeds_of("der", SCORES))
    against_er = {
        (f"{one} buffer={size} tuned", f"er buffer={size} tuned") for one in ("derpp", "ider") for size in (200, 500)
    }
    against_er.add(("der buffer=200", "er buffer=200"))
    buffers = {(f"{one} buffer=500 tuned", f"{one} buffer=200 tuned") for one in ("er", "derpp", "ider")}
    assert pairs(tmp_path) == against_er | buffers | {("er buffer=200 tuned", "er buffer=200")}
    assert pairs(tmp_path, baseline="er") == against_er
    assert not any("settings differ in" in row for row in table(tmp_path, "comparisons"))


def test_a_tuned_addon_meets_its_tuned_method(tmp_path):
    save_tuned(tmp_path, "er", SCORES)
    save_tuned(tmp_path, "er", SCORES, addon="icf", **{"lambda": 0.1})
    assert pairs(tmp_path) == {("er+icf buffer=200 tuned", "er buffer=200 tuned")}


def test_a_comparison_of_tuned_with_untuned_says_so(tmp_path):
    save_tuned(tmp_path, "ider", SCORES)
    save(tmp_path, seeds_of("er", SCORES))
    (row,) = table(tmp_path, "comparisons")
    assert (row["against"], row["tuning differs"]) == ("er buffer=200", "12 trials against none")


def test_the_tables_of_winners_and_trials_give_the_search(tmp_path):
    search = save_tuned(tmp_path, "derpp", SCORES, **{"lambda": 0.1})
    winner, preset = search.trials[search.winner], search.trials[0]
    (row,) = table(tmp_path, "winners")
    assert row["settings"] == f"lr={winner.values['lr']} lambda={winner.values['lambda']}"
    assert float(row["winner's validation"]) == pytest.approx(winner.accuracies[-1], abs=0.05)
    assert float(row["preset's validation"]) == pytest.approx(preset.accuracies[-1], abs=0.05)
    trials = table(tmp_path, "trials")
    assert (len(trials), trials[2]["outcome"], trials[search.winner]["outcome"]) == (12, "diverged", "winner")
    stopped = [trial for trial in trials if trial["outcome"] == "stopped after task 2"]
    assert {(trial["after task 2"] != "–", trial["after task 3"]) for trial in stopped} == {(True, "–")}


def test_a_damaged_search_costs_only_its_own_part(tmp_path):
    search = save_tuned(tmp_path, "er", SCORES)
    (tmp_path / f"searches/{search.name}.json").write_text("{")
    assert list(Reader(Store(tmp_path)).problems) == [f"searches/{search.name}.json"]
    assert "lr=" in labels_of(tmp_path)[0]


def test_every_column_of_scores_has_a_meaning(tmp_path):
    save_tuned_store(tmp_path)
    save(tmp_path, seeds_of("der", SCORES, validated=50.0))
    (section,) = sections_of(tmp_path)
    tables = Tables(section, Options()).all().values()
    numeric = {name for one in tables for name, holds_numbers in one.columns.items() if holds_numbers}
    assert {name for name in numeric if not meaning(name)} == {
        *("seed", "trial", "trials", "steps", "lr", "lambda"),
        "centroid_drift",
    }
    assert [meaning(name).direction for name in ("accuracy", "forgetting")] == ["higher is better", "lower is better"]
