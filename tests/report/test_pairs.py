"""Labels, and which conditions are compared."""

import itertools
import shutil

import pytest
from commands import ROOT, results
from records import make_result, pairs, save, sections_of, seeds_of, table

from cl_sweeps.report.options import Options
from cl_sweeps.report.tables import Tables
from cl_sweeps.store.labels import labels
from cl_sweeps.store.layout import Store


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"method": "icf", "validated": 1.0}, ["er buffer=200 validation=0", "icf buffer=200 validation=0.1"]),
        ({"method": "icf", "epochs": 9}, ["er buffer=200", "icf buffer=200 epochs=9"]),
        ({"method": "icf", "lr": 0.5}, ["er buffer=200", "icf buffer=200"]),
        ({"lambda": 1.0, "lr": 0.5}, ["er buffer=200 lr=0.1", "er lambda=1 buffer=200 lr=0.5"]),
        ({"backbone": {"_target_": "vit"}}, ["er buffer=200 backbone=convnet", "er buffer=200 backbone=vit"]),
    ],
)
def test_labels_show_what_differs(other, expected):
    assert list(labels([make_result(), make_result(**other)]).values()) == expected


def test_a_factorial_study_is_compared_one_factor_at_a_time(tmp_path):
    for margin, refresh, spare in itertools.product([None, 1.0], [False, True], [False, True]):
        strategy = {"_target_": "icf", "margin": margin, "refresh": refresh, "spare": spare}
        save(tmp_path, seeds_of("icf", [1, 2], strategies={"icf": strategy}))
    save(tmp_path, seeds_of("replay", [1, 3]))
    found = pairs(tmp_path)
    within = [pair for pair in found if pair[1] != "replay buffer=200"]
    assert (len(found), len(within)) == (8 + 12, 12)  # the edges of a cube
    for one, reference in within:
        (changed,) = set(reference.split()) - set(one.split())
        assert changed.endswith(("=null", "=false"))


def test_methods_meet_their_base_at_the_same_buffer(tmp_path):
    for method, buffer in itertools.product(["er", "ider", "bfp", "bfp_id"], [200, 500]):
        save(tmp_path, seeds_of(method, [1, 2], buffer=buffer))
    across = {pair for pair in pairs(tmp_path) if pair[0].split()[0] != pair[1].split()[0]}
    bases = {"ider": "er", "bfp": "er", "bfp_id": "bfp"}
    assert across == {(f"{a} buffer={size}", f"{b} buffer={size}") for a, b in bases.items() for size in (200, 500)}
    assert pairs(tmp_path, baseline="ider", only="ider,bfp") == {
        (f"bfp buffer={size}", f"ider buffer={size}") for size in (200, 500)
    }
    assert {against for _, against in pairs(tmp_path, baseline="er buffer=500")} == {"er buffer=500"}


def test_a_lambda_that_is_tuned_to_the_buffer_is_no_second_factor(tmp_path):
    for weight, buffer in ((0.1, 200), (0.2, 500)):
        save(tmp_path, seeds_of("derpp", [1, 2], buffer=buffer, **{"lambda": weight}))
    assert pairs(tmp_path) == {("derpp lambda=0.2 buffer=500", "derpp lambda=0.1 buffer=200")}


@pytest.mark.parametrize(("smallest", "count"), [(0.1, 3), (0.0, 5)])
def test_lambdas_meet_the_base_method_and_lambda_zero(tmp_path, smallest, count):
    for weight in (smallest, 1.0, 5.0):
        save(tmp_path, seeds_of("icf", [1, 2], **{"lambda": weight}))
    save(tmp_path, seeds_of("replay", [1, 3]))
    assert len(found := pairs(tmp_path)) == count
    assert {reference for _, reference in found} <= {"replay buffer=200", "icf lambda=0 buffer=200"}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"epochs": 9, "lr": 0.3}, {"epochs=9", "lr=0.3"}),
        ({"precision": "bf16", "validated": 50.0}, {"precision=bf16", "validation=0.1"}),
    ],
)
def test_two_settings_changed_together_are_both_named_and_not_compared_as_one(tmp_path, changes, words):
    save(
        tmp_path,
        seeds_of("er", [10, 20], precision="fp32") + seeds_of("er", [30, 50], **{"precision": "fp32"} | changes),
    )
    (section,) = sections_of(tmp_path)
    assert any(words <= set(condition.label.split()) for condition in section.conditions)
    assert not Tables(section, Options()).pairs


def test_rates_swept_on_one_backbone_do_not_cost_another_its_comparison(tmp_path):
    vit = {"_target_": "vit"}
    swept = [make_result(method, lr=lr, backbone=vit) for method in ("er", "ider") for lr in (0.03, 0.1)]
    save(tmp_path, [*swept, make_result("er", lr=0.1), make_result("ider", lr=0.03)])
    assert {pair for pair in pairs(tmp_path) if pair[0].startswith("ider") and pair[1].startswith("er")} == {
        (f"ider buffer=200 backbone={rest}", f"er buffer=200 backbone={rest}")
        for rest in ("vit lr=0.03", "vit lr=0.1", "convnet")
    }


def test_departures_from_a_preset_are_in_the_labels_of_separate_commands(command, tmp_path):
    for settings in ("method=er", "method=derpp lr=0.00001 optimizer.name=adam", "method=der readout=nearest_mean"):
        assert command(*settings.split())[0] == 0
    er, der, derpp = (set(row["condition"].split()) for row in table(tmp_path, "results"))
    assert "readout=nearest_mean" in der - er
    assert {"lr=1e-05", "optimizer.name=adam"} <= derpp - er


def test_a_class_order_that_follows_the_seed_is_one_condition(command, tmp_path, no_figures):
    printed = command("method=finetune", "class_order=${seed}", "seed=0,1,2", "-m")[1].out
    assert len({tuple(result["classes"]) for result in results(tmp_path)}) == 3
    (row,) = table(tmp_path, "results")
    assert (row["n"], "class_order=${seed}" in row["condition"], "  3/3  " in printed) == ("3", True, True)


def test_a_weight_that_the_first_release_let_override_lambda_is_in_the_label(tmp_path):
    (run,) = Store(shutil.copytree(ROOT / "tests/stores/format1", tmp_path / "store")).runs()
    assert "weight" not in table(tmp_path / "store", "results")[0]["condition"]
    result = run.read("result")
    result["settings"]["strategies"]["icf"]["weight"] = 7.0
    run.write("result", result)
    assert "icf.weight=7" in table(tmp_path / "store", "results")[0]["condition"].split()
