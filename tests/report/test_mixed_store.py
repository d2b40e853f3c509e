"""A store that grows over weeks: no comparison, failure or choice is lost without a word."""

import csv
import io

import pytest
from records import make_result, pairs, save, sections_of, seeds_of, table

from cl_sweeps import report
from cl_sweeps.errors import SettingError
from cl_sweeps.report.formats import comma_separated
from cl_sweeps.report.options import Options
from cl_sweeps.report.tables import Tables


def departing(method, accuracies, preset=None, **departures):
    results = seeds_of(method, accuracies, **(preset or {}) | departures)
    for result in results:
        result["origin"]["departures"] = list(departures)
    return results


def weighted(weight, accuracies, method="icf"):
    return seeds_of(method, accuracies, **{"lambda": weight})


def fail(root, results):
    for run in save(root, results, "run"):
        run.write("failure", {"message": "the loss is not finite", "traceback": ""})


@pytest.mark.parametrize("options", [{}, {"baseline": "er"}])
@pytest.mark.parametrize(
    ("name", "own", "varied"),
    [("memory", "balanced", "herding"), ("replay_size", 8, 4), ("readout", "stable", "other")],
)
def test_varying_the_base_costs_no_other_method_its_comparison(tmp_path, options, name, own, varied):
    save(tmp_path, seeds_of("er", [10, 20]) + seeds_of("bfp", [13, 25], **{name: own}))
    save(tmp_path, departing("er", [1, 2], **{name: varied}))
    rows = [row for row in table(tmp_path, "comparisons", **options) if row["condition"].startswith("bfp")]
    assert [row["gap"] for row in rows] == ["+4.0"]


def test_the_reference_is_the_preset_and_not_the_smallest_rate_that_was_tried(tmp_path):
    save(tmp_path, seeds_of("er", [10, 20]) + departing("er", [1, 2], lr=1e-5) + seeds_of("ider", [3, 5], lr=0.03))
    assert {other for one, other in pairs(tmp_path) if one.startswith("ider")} == {"er buffer=200 lr=0.1"}
    save(tmp_path, departing("er", [1, 2], lr=0.03))
    assert {other for one, other in pairs(tmp_path) if one.startswith("ider")} == {"er buffer=200 lr=0.03"}


def test_a_method_meets_each_lambda_of_its_base_and_not_only_the_smallest(tmp_path):
    save(tmp_path, weighted(0.0, [1, 2], "bfp") + weighted(1.0, [8, 9], "bfp") + weighted(0.05, [5, 7], "bfp_id"))
    references = {other for one, other in pairs(tmp_path) if one.startswith("bfp_id")}
    assert references == {"bfp lambda=0 buffer=200", "bfp lambda=1 buffer=200"}


def test_a_comparison_says_how_the_presets_differ(tmp_path):
    save(tmp_path, seeds_of("er", [1, 2]) + seeds_of("ider", [3, 5], lr=0.03, memory="balanced"))
    (row,) = table(tmp_path, "comparisons")
    assert set(row["settings differ in"].split("; ")) == {"lr: 0.03 against 0.1", "memory: balanced against reservoir"}


@pytest.mark.parametrize("baseline", [None, "er"])
def test_a_condition_with_no_reference_is_listed(tmp_path, no_figures, baseline):
    save(tmp_path, seeds_of("er", [1, 2]) + seeds_of("er", [2, 4], buffer=500) + seeds_of("der", [3, 5]))
    assert not table(tmp_path, "not_compared", baseline=baseline)
    save(tmp_path, seeds_of("ider", [3, 5], buffer=50))
    assert [row["condition"] for row in table(tmp_path, "not_compared", baseline=baseline)] == ["ider buffer=50"]
    assert "Not compared" in report.write(tmp_path, baseline=baseline).read_text()


def test_failed_seeds_are_named_wherever_the_survivors_are_scored(tmp_path):
    first, *survivors = weighted(1.0, [0, 30, 41])
    save(tmp_path, seeds_of("replay", [10, 20, 30]) + weighted(0.1, [11, 22, 34]) + survivors)
    fail(tmp_path, [first, *weighted(5.0, [0, 0])])
    assert [row["seeds missing"] for row in table(tmp_path, "comparisons")] == ["", "failed: 0"]
    (best,) = table(tmp_path, "best_lambda")
    assert (best["tried"], best["best lambda"], best["n"]) == ("0.1, 1, 5", "1", "2")
    assert best["seeds missing"] == "lambda=1 (failed: 0); lambda=5 (failed: 0, 1)"


def test_lambdas_with_no_seed_in_common_are_listed_without_a_choice(tmp_path):
    save(tmp_path, [*weighted(0.1, [1, 2]), make_result("icf", seed=7, **{"lambda": 1.0})])
    (row,) = table(tmp_path, "best_lambda")
    assert (row["chosen on"], "best lambda" in row) == ("no seed in common", False)


def test_a_switched_off_control_moves_no_adjusted_p(tmp_path):
    def adjusted():
        rows = table(tmp_path, "comparisons")
        return {row["adjusted p"] for row in rows if row["condition"].startswith("icf lambda=1 ")}

    save(tmp_path, seeds_of("replay", [10, 20, 30]) + weighted(1.0, [14, 25, 37]) + seeds_of("der", [12, 17, 32]))
    before = adjusted()
    save(tmp_path, weighted(0.0, [10, 20, 30]))
    assert adjusted() == before


def test_a_number_matches_however_it_is_spelt(tmp_path):
    save(tmp_path, weighted(1.0, [1, 2]) + weighted(0.1, [1, 2]) + seeds_of("replay", [1, 2]))
    (row,) = table(tmp_path, "results", only="lambda=1.0 buffer=2e2")
    assert row["condition"] == "icf lambda=1 buffer=200"
    with pytest.raises(SettingError, match="among those that --only icf keeps"):
        sections_of(tmp_path, only="icf", baseline="replay")


def test_an_interval_has_only_its_two_columns_in_csv(tmp_path):
    save(tmp_path, seeds_of("er", [1, 2]) + seeds_of("der", [1, 2]) + seeds_of("ider", [3, 7]))
    (section,) = sections_of(tmp_path)
    header = next(csv.reader(io.StringIO(comma_separated(Tables(section, Options()).one("comparisons")))))
    assert [name for name in header if "interval" in name] == ["95% interval low", "95% interval high"]


@pytest.mark.parametrize(
    ("words", "count"),
    [
        ("domain_order=[a,b]", 1),
        ("er domain_order=[a, b]", 1),
        ("domain_order=[a,b],[b,a]", 2),
        ("domain_order=[a]", 0),
    ],
)
def test_a_list_is_one_value_in_the_words_that_pick_conditions(tmp_path, words, count):
    save(tmp_path, [make_result(stream={"domain_order": order}) for order in (["a", "b"], ["b", "a"])])
    (section,) = sections_of(tmp_path)
    assert sum(condition.matches(words) for condition in section.conditions) == count
