"""The conclusion and the paper's caption say how each method was really tuned, and what it was trained with."""

import shutil

import pytest
from records import findings_of, save, save_tuned, sections_of, seeds_of, table

from cl_sweeps.report.budgets import WHO_WENT_ON
from cl_sweeps.report.options import Options
from cl_sweeps.report.tables import Tables
from cl_sweeps.store.layout import Store
from cl_sweeps.store.searches import Dimension, write_search

SCORES = [60, 61, 63]


def statements(root):
    """The conclusion's paragraphs, then the caption."""
    findings = findings_of(root)
    return [*findings.paragraphs.values(), findings.tables[0].caption]


def change(root, search, **changes):
    write_search(Store(root), search.model_copy(update=changes))


def save_typed(root, method, **settings):
    results = seeds_of(method, SCORES, **settings)
    for result in results:
        result["origin"]["departures"] = list(settings)
    save(root, results)
    return results[0]["condition"]


def save_searched(root, method, **chosen):
    """A search over these settings, and its winner."""
    search = save_tuned(root, method, SCORES)
    for folder in root.glob(f"runs/{search.condition}*"):
        shutil.rmtree(folder)
    space = {name: Dimension(choices=[value, 2]) for name, value in chosen.items()}
    change(root, search, space=space, condition=save_typed(root, method, **chosen))


def test_a_setting_that_a_winner_lacks_is_not_claimed_for_it(tmp_path):
    save_typed(tmp_path, "er", epochs=1)
    save_searched(tmp_path, "derpp", epochs=20)
    for text in statements(tmp_path):
        assert "epochs=1 unless noted" in text and "Training differs for DER++ (tuned, epochs=20)." in text
    assert [row["settings differ in"] for row in table(tmp_path, "comparisons")] == ["epochs: 20 against 1"]
    save_typed(tmp_path, "der", epochs=3)
    assert {heading.levels[0] for heading in findings_of(tmp_path).tables[0].headings.values()} == {
        f"Fashion-MNIST sample, epochs={epochs} unless noted" for epochs in (1, 3)
    }


@pytest.mark.parametrize("key", ["batch_size", "updates_per_batch"])
def test_only_the_searched_value_is_named_beside_a_preset(tmp_path, key):
    save_tuned(tmp_path, "er", SCORES)
    save_searched(tmp_path, "derpp", **{key: 4})
    for text in statements(tmp_path):
        assert text.count(key) == 1 and f"Training differs for DER++ ({key}=4)." in text


def test_runs_that_a_winner_stands_for_leave_no_column_behind(tmp_path):
    for epochs in (1, 3):
        save_typed(tmp_path, "er", epochs=epochs)
    save_searched(tmp_path, "er", epochs=20)
    paragraph, caption = statements(tmp_path)
    assert not any(f"epochs={epochs}" in paragraph + caption for epochs in (1, 3))


def test_the_trials_that_were_made_are_counted(tmp_path):
    save_tuned(tmp_path, "er", SCORES)
    search = save_tuned(tmp_path, "derpp", SCORES)
    change(tmp_path, search, trials=search.trials[:2], winner=1)
    for text in statements(tmp_path):
        assert "not the same for all (12 trials for ER; 2 trials that exhausted the search space for DER++)" in text
    assert [(row["trials"], "no more" in row["ended early"]) for row in table(tmp_path, "winners")] == [
        ("12", False),
        ("2", True),
    ]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"seeds": [1000, 1001]}, "favours those with more (12 trials for ER; 12 trials of 2 seeds each for DER++)"),
        ({"stops": []}, "(12 trials, with early stopping, for ER; 12 trials, with no early stopping, for DER++)"),
        ({"validation": 0.3}, "with 10% validation images, for ER; 12 trials, with 30% validation images, for DER++"),
    ],
)
def test_searches_that_differ_are_not_called_equal(tmp_path, changes, words):
    save_tuned(tmp_path, "er", SCORES)
    change(tmp_path, save_tuned(tmp_path, "derpp", SCORES), **changes)
    paragraph, caption = statements(tmp_path)
    assert words in paragraph and words in caption
    assert ("Weak trials were stopped early." in caption) == ("stops" not in changes)
    assert "tuning differs" in table(tmp_path, "comparisons")[0]


def test_columns_are_called_tuned_separately_only_if_they_were(tmp_path):
    save_tuned(tmp_path, "er", SCORES)
    save(tmp_path, seeds_of("er", SCORES, buffer=500))
    assert "separately" not in statements(tmp_path)[-1]
    save_tuned(tmp_path, "er", SCORES, buffer=500)
    assert "separately" in statements(tmp_path)[-1]


def test_a_preset_that_stands_in_for_a_winner_is_said_to(tmp_path):
    save_tuned(tmp_path, "er", SCORES)
    save(tmp_path, seeds_of("derpp", SCORES, **{"lambda": 0.1}))
    search = save_tuned(tmp_path, "derpp", SCORES, **{"lambda": 0.1})
    assert search.winner
    assert not any("stands in" in text for text in statements(tmp_path))
    for folder in tmp_path.glob(f"runs/{search.condition}*"):
        shutil.rmtree(folder)
    for text in statements(tmp_path):
        assert "The untuned preset stands in for DER++," in text and "Each other method was tuned" in text


def test_captions_say_that_accuracy_alone_did_not_decide_who_went_on(tmp_path, drawn):
    search = save_tuned(tmp_path, "er", SCORES)
    (section,) = sections_of(tmp_path)
    assert WHO_WENT_ON in Tables(section, Options()).one("trials").caption
    assert WHO_WENT_ON in drawn(section)[f"search_{search.name}"][1]
