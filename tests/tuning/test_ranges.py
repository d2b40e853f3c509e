"""What a command searches: the ranges in files, those that are typed, and what the user has fixed."""

import pytest
from commands import CLOSED_FORM, METHODS, composer

from cl_sweeps.config.composer import Composer
from cl_sweeps.config.request import Request
from cl_sweeps.errors import SettingError
from cl_sweeps.sweep.preview import preview
from cl_sweeps.sweep.work import check_arguments
from cl_sweeps.tuning import sweep_for
from cl_sweeps.tuning.tuned_sweep import spaces_of


def spaces(*settings, using=None):
    request = Request(using or composer(), ["tune=5", *settings], multirun=False)
    return [{name: str(one) for name, one in space.dimensions.items()} for space in spaces_of(request)]


def test_declared_ranges_follow_the_preset_of_each_benchmark_and_buffer():
    assert spaces("method=er", "benchmark=mnist", "buffer=200,500") == [
        {"lr": "0.001 to 0.1, log"},
        {"lr": "0.01 to 1, log"},
    ]


def test_every_method_has_a_space_whose_ends_can_run(tiny, on_features):
    on_pixels = sweep_for(Request(composer(), [*tiny, f"method={','.join(METHODS)}", "tune=5"], multirun=False))
    methods = f"method={','.join([*CLOSED_FORM, 'best'])}"
    encoded = sweep_for(Request(composer(), [*on_features, methods, "tune=5"], multirun=False))
    assert all("lr" in search.record.space for search in on_pixels.searches)
    assert [one.record.label for one in encoded.searches if not one.record.space] == [
        search.record.label for search in encoded.searches if search.first.settings.method in ("ncm", "ranpac", "ridge")
    ]
    for search in (*on_pixels.searches, *encoded.searches):
        for job in search.extremes():
            check_arguments(job)


@pytest.mark.parametrize("given", ["lr=0.05", "method.lr=0.2"])
def test_a_given_value_is_not_searched(given):
    assert list(spaces("method=derpp", given, "strategies.replay.weight=0.5")[0]) == ["lambda"]


def test_a_benchmarks_value_moves_the_range_where_it_applies_and_null_gives_nothing():
    assert spaces("method=er,gdumb", "benchmark.lr=0.2", "lr=null") == [
        {"lr": "0.02 to 2, log"},
        {"lr": "0.005 to 0.5, log"},
    ]


def test_an_experiment_fixes_a_value_too(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("method: derpp\nlambda: 0.1\nstrategies.replay.weight: 2\ntune: 4\n")
    assert list(spaces("+experiment=mine", using=Composer(tmp_path))[0]) == ["lr"]


def test_typed_ranges_replace_and_add():
    typed = [
        "lr=interval(0.1,0.2)",
        "batch_size=tag(log,interval(8,64))",
        "optimizer.name=tag(search,choice(sgd,adam))",
    ]
    er, derpp = spaces("method=er,derpp", *typed, "lambda=tag(relative,interval(1,2))")
    assert er == {"batch_size": "8 to 64, log", "lr": "0.1 to 0.2", "optimizer.name": "sgd or adam"}
    assert derpp == er | {"lambda": "0.1 to 0.2", "strategies.replay.weight": "0.05 to 5, log"}


def test_under_an_addon_both_weights_are_searched():
    alone, with_addon = spaces("method=der", "addon=none,icf")
    assert alone == spaces("method=der")[0]
    assert with_addon == {"lambda": "0.001 to 10, log", "lr": alone["lr"], "method.lambda": alone["lambda"]}
    alone, with_addon = spaces("method=der", "addon=none,icf", "lambda=3")
    assert (list(alone), list(with_addon)) == (["lambda", "lr"], ["lr", "method.lambda"])


def own_method(folder, search):
    (folder / "method").mkdir()
    (folder / "method/mine.yaml").write_text(
        f"# @package _global_\ndefaults: [scr, _self_]\nmethod:\n  search: {search}\n"
    )
    return Composer(folder)


def test_a_file_may_name_the_methods_weight_in_full_and_an_addon_may_drop_a_range(tmp_path):
    for name, text in {
        "method/mine": "defaults: [der, _self_]\nmethod: {search: {method.lambda: 'interval(2, 3)'}}",
        "addon/fixed": "defaults: [icf, _self_]\naddon: {search: {lr: null, addon.lambda: null}}",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / f"{name}.yaml").write_text(text)
    assert spaces("method=mine", "addon=none,fixed", using=Composer(tmp_path)) == [
        {"lambda": "2 to 3", "lr": "0.02 to 2, log"},
        {"method.lambda": "2 to 3"},
    ]


def test_a_users_file_adds_and_removes_ranges(tmp_path):
    mine = own_method(tmp_path, "{lr: null, strategies: {scr: {review: [true, false]}}}")
    assert spaces("method=mine", using=mine) == [
        {"strategies.scr.review": "True or False", "strategies.scr.temperature": "0.03 to 0.3, log"}
    ]


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("{lr: interval(0.1, 1)}", "put a range in quotes"),
        ("{strategies.src.temperature: 'interval(0.1, 1)'}", "no strategy 'src'"),
        ("{strategies.scr.temperatur: 'interval(0.1, 1)'}", "no setting"),
        ("{learning_rate: null}", "cannot be searched"),
        ("{lr: [null, 1]}", "null cannot be"),
        ("{lr: 0.1}", "is no range"),
        ("{buffer: [100, 200]}", "cannot be searched"),
    ],
)
def test_a_mistake_in_a_files_search_is_named(tmp_path, search, message):
    with pytest.raises(SettingError, match=f"In the search of method=mine: .*{message}"):
        spaces("method=mine", using=own_method(tmp_path, search))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("lr=interval(0.1,1)", "Add tune=30"),
        ("tuning.seed=1", "Add tune=30"),
        ("tune=0", "from 1 to 2000"),
        ("tune=3,4", "one value"),
        ("tune=3 lr=interval(1,0.1)", "smaller one first"),
        ("tune=3 lr=interval(0,1)", "lr=0.0 is not valid"),
        ("tune=3 optimizer.momentum=tag(log,interval(0,0.9))", "above 0"),
        ("tune=3 lr=tag(lg,interval(0.1,1))", "tag lg"),
        ("tune=3 buffer=interval(10,20)", "cannot be searched"),
        ("tune=3 seed=interval(10,20)", "cannot be searched"),
        ("tune=3 lambda=interval(0,1)", "no effect on any method"),
        ("tune=3 optimizer.decay=interval(0.1,1)", "no effect on any method"),
        ("tune=3 optimizer.momentum=tag(relative,interval(1,2))", "multiples of the preset"),
        ("tune=3 validation=0.1,0.2", "tuned twice"),
        ("tune=3 start_from=somewhere", "cannot go with start_from"),
        ("tune=3 data.split_seed=${seed}", "one split"),
        ("study=missing.yaml", "is not a file"),
    ],
)
def test_bad_input_is_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        sweep_for(Request(composer(), ["method=er", "device=cpu", *settings.split()], multirun=True))


def test_the_preview_shows_the_ranges():
    assert preview(composer(), ["method=er", "tune=5"], "search") == "search.lr: 0.005 to 0.5, log\n"
