"""The conclusion in words is true, however odd the store."""

import numpy as np
import pytest
from records import findings_of, make_result, save, save_tuned, save_tuned_store, seeds_of
from scipy import stats

from cl_sweeps.report.statistics import against_rivals

ER, DERPP, IDER = [60, 61, 63], [70, 73, 72], [71, 72, 75]
JOINT = {"buffer": None, "stream": {"validation": 0.0, "joint": True}}


def paragraphs(root, **options):
    return list(findings_of(root, **options).paragraphs.values())


def said(root, *results, **options):
    save(root, [result for seeds in results for result in seeds])
    (paragraph,) = paragraphs(root, **options)
    return paragraph


def given(results, *names):
    """As if these settings had been typed."""
    for result in results:
        result["origin"]["departures"] = list(names)
    return results


def test_it_gives_the_leader_its_gaps_the_seeds_and_their_significance(tmp_path):
    to_next, to_baseline = (2 * stats.ttest_rel(IDER, other).pvalue for other in (DERPP, ER))
    assert said(tmp_path, seeds_of("er", ER), seeds_of("derpp", DERPP), seeds_of("ider", IDER)) == (
        "Fashion-MNIST sample, buffer 200: ER+ID leads the 3 compared, with 72.7% test accuracy over 3 seeds. "
        f"It is 1.0 points ahead of the runner-up, DER++: not significant (p = {to_next:.3f}). "
        f"It is 11.3 points ahead of its baseline, ER: significant (p = {to_baseline:.3f}). "
        "Each p is corrected for picking the leader among 3. The methods were not tuned by a search."
    )


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ({"er": ER}, "ER has 61.3% test accuracy over 3 seeds, and no rival"),
        ({"er": [60], "ider": [70]}, "ER: not tested, since that takes two seeds"),
        ({"er": ER, "ider": ER}, "ER and ER+ID tie for the lead"),
        ({"er": ER, "der": IDER, "ider": IDER[::-1]}, "11.3 points ahead of the next and its baseline, ER"),
        ({"er": ER, "ider": [62, 63, 65]}, "not tested, since every seed gave the same gap"),
        ({"er": [60, 60], "ider": [70, 70]}, "not tested, since each gave one result"),
        ({"er": [60, 61], "ider": [60.1, 60.92]}, "under 0.1 points ahead"),
        ({"er": [60, 64], "ider": [59, 60, 90]}, "but is 2.5 points behind ER on the 2 seeds that both have"),
        ({"er": [60, 64], "ider": [63, 66, 50, 90]}, "ahead of the runner-up and its baseline, ER, on the 2 seeds"),
        ({"er": IDER, "ider": ER}, "ER is itself a baseline."),
        ({"der": ER, "ider": IDER}, "Its baseline has no run"),
        ({"er": ER, "bfp": DERPP, "bfp_id": IDER}, "the runner-up and its baseline, BFP"),
    ],
)
def test_odd_scores_get_true_words(tmp_path, scores, words):
    assert words in said(tmp_path, *(seeds_of(method, values) for method, values in scores.items()))


def test_seeds_that_are_not_shared_give_no_test(tmp_path):
    others = [make_result("ider", seed, 70.0 + seed) for seed in (7, 8)]
    assert "ER: not tested, since they share no seed" in said(tmp_path, seeds_of("er", ER), others)


def test_failed_runs_are_named(tmp_path):
    for run in save(tmp_path, [make_result("ider", 3), make_result("der", 0)], "run"):
        run.write("failure", {"message": "The loss is not finite."})
    paragraph = said(tmp_path, seeds_of("er", ER), seeds_of("ider", IDER))
    assert "leads the 2 compared" in paragraph
    assert "no result for DER (failed: 0) and ER+ID (failed: 3). A mean that leaves out failed seeds" in paragraph


def test_a_store_with_no_finished_run_concludes_nothing(tmp_path):
    save(tmp_path, [make_result()], "run")
    findings = findings_of(tmp_path)
    assert (findings.conclusion, findings.tables) == ({"quick": []}, [])


def test_an_upper_bound_is_no_leader(tmp_path):
    assert "leads" not in said(tmp_path, seeds_of("joint", [90, 92, 91], **JOINT))
    paragraph = said(tmp_path, seeds_of("er", ER), seeds_of("ider", IDER))
    assert "ER+ID leads the 2 compared" in paragraph
    assert "not ranked, Joint has 91.0%" in paragraph


@pytest.mark.parametrize(
    ("changes", "typed", "words"),
    [
        ({"buffer": 500}, [], "buffer 500"),
        ({"benchmark": "mnist"}, [], "Split MNIST"),
        ({"epochs": 50}, ["epochs"], "epochs=50"),
        ({"updates_per_batch": 3}, ["updates_per_batch"], "updates_per_batch=3"),
        ({"backbone": {"_target_": "vit"}}, ["backbone._target_"], "backbone=vit"),
        ({"validated": 50.0}, ["validation"], "validation=0.1"),
    ],
)
def test_other_budgets_and_protocols_are_never_ranked_together(tmp_path, changes, typed, words):
    save(tmp_path, seeds_of("er", ER) + given(seeds_of("ider", IDER, **changes), *typed))
    found = paragraphs(tmp_path)
    assert ["no rival" in paragraph for paragraph in found] == [True, True]
    assert [words in paragraph for paragraph in found] == ["ER+ID" in paragraph for paragraph in found]


def test_a_setting_that_is_newer_than_some_runs_parts_nothing(tmp_path):
    assert "leads the 2" in said(tmp_path, seeds_of("er", ER), seeds_of("ider", IDER, even_batches=False))


def test_a_method_with_no_memory_meets_the_others_at_every_buffer(tmp_path):
    save(tmp_path, seeds_of("er", ER) + seeds_of("er", IDER, buffer=1000) + seeds_of("lwf", DERPP, buffer=None))
    small, large = paragraphs(tmp_path)
    assert "buffer 200: LwF leads" in small and "buffer 1000: ER leads" in large
    assert "No buffer is used by LwF." in small and "No buffer is used by LwF." in large


def test_a_preset_that_trains_longer_is_said_to(tmp_path):
    paragraph = said(tmp_path, seeds_of("er", ER), seeds_of("der", ER), seeds_of("clser", IDER, epochs=200))
    assert "Training differs for CLS-ER (epochs=200)." in paragraph


def test_scores_on_other_tasks_are_not_ranked(tmp_path):
    uneven = [result | {"task_classes": [3, 1]} for result in seeds_of("ider", IDER)]
    assert "differ in their split into tasks" in said(tmp_path, seeds_of("er", ER), uneven)


def test_settings_are_ranked_on_validation_images_or_called_flattered(tmp_path):
    def swept(**validated):
        weights = {0.1: (ER, 80.0), 1.0: (IDER, 70.0)}
        return [
            seeds_of("der", tests, **{"lambda": weight}, **dict.fromkeys(validated, score))
            for weight, (tests, score) in weights.items()
        ]

    on_test = said(tmp_path / "test", *swept())
    assert "DER (λ=1) leads" in on_test and "by test accuracy flatters it" in on_test
    on_validation = said(tmp_path / "validation", *swept(validated=True))
    assert "DER (λ=0.1) leads the 2 compared, with 80.0% validation accuracy" in on_validation


def test_a_verdict_that_the_table_of_comparisons_does_not_share_is_pointed_out(tmp_path):
    assert "table of comparisons" not in said(tmp_path, seeds_of("er", ER), seeds_of("ider", [63, 65, 68]))
    save(tmp_path, [result for size in (300, 400, 500) for result in seeds_of("er", [62, 60, size / 6.5], buffer=size)])
    paragraph = paragraphs(tmp_path)[0]
    assert "ER: significant" in paragraph and "there the gap to ER is not significant." in paragraph


def test_the_baseline_can_be_chosen(tmp_path):
    scores = seeds_of("er", DERPP), seeds_of("der", ER), seeds_of("ider", IDER)
    assert "11.3 points ahead of its baseline, DER:" in said(tmp_path, *scores, baseline="der")
    assert "ER+ID is itself a baseline." in said(tmp_path, baseline="ider")


def test_an_addon_is_held_against_its_method(tmp_path):
    with_addon = seeds_of("der", IDER, addon="icf", **{"lambda": 0.1})
    paragraph = said(tmp_path, seeds_of("er", DERPP), seeds_of("der", ER), with_addon)
    assert "DER + ICF leads" in paragraph and "its baseline, DER:" in paragraph


def test_the_tuning_budget_is_given_and_called_unequal_where_it_is(tmp_path):
    save_tuned_store(tmp_path / "equal")
    assert all(one.endswith("tuned on validation data, with 12 trials.") for one in paragraphs(tmp_path / "equal"))
    save_tuned(tmp_path, "ider", IDER, budget=30)
    save_tuned(tmp_path, "derpp", DERPP, budget=10)
    paragraph = said(tmp_path, seeds_of("er", ER))
    assert "ER+ID (tuned) leads" in paragraph
    assert "unequal" in paragraph
    assert "(none for ER; 10 trials for DER++ (tuned); 30 trials for ER+ID (tuned))" in paragraph


def test_an_untuned_upper_bound_makes_tuning_no_less_equal(tmp_path):
    save_tuned(tmp_path, "ider", IDER)
    save_tuned(tmp_path, "er", ER)
    paragraph = said(tmp_path, seeds_of("joint", [90, 92, 91], **JOINT))
    assert "ER+ID leads" in paragraph and "Each ranked method was tuned" in paragraph


def test_the_best_of_equal_methods_is_seldom_called_significant():
    """Without the correction, the best of eight beats a given baseline in about one store of eleven."""
    generator, stores, claims = np.random.default_rng(0), 400, np.zeros(2)
    for _ in range(stores):
        baseline, *others = (dict(enumerate(seeds)) for seeds in generator.normal(70, 1, (8, 5)))
        leader, *rivals = sorted([baseline, *others], key=lambda scores: -sum(scores.values()))
        higher = [gap.verdict == "higher" for gap in against_rivals(leader, rivals)]
        claims += [higher[0], baseline in rivals and higher[rivals.index(baseline)]]
    assert all(claims / stores < 0.05)
