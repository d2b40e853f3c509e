import pytest
from commands import composer

from cl_sweeps.config.presets import make_settings
from cl_sweeps.errors import SettingError


def settings_of(*overrides):
    return make_settings(composer().compose(list(overrides)), "fp32")


@pytest.mark.parametrize(
    ("name", "value", "idle_with", "active_with"),
    [
        ("momentum", 0.5, "optimizer.name=adam", "optimizer.name=sgd"),
        ("momentum", 0.5, "benchmark=cifar10_icf", "benchmark=cifar10"),
        ("decay", 0.5, "benchmark=cifar10", "benchmark=cifar100"),
        ("restart", False, "optimizer.momentum=0", "optimizer.momentum=0.9"),
    ],
)
def test_an_optimizer_option_without_effect_is_named_and_makes_no_new_run(name, value, idle_with, active_with):
    typed = f"optimizer.{name}={value}"
    settings, (told,) = settings_of(idle_with, typed)
    assert told.startswith(f"optimizer.{name} ") and settings_of(idle_with) == (settings, [])
    settings, told = settings_of(active_with, typed)
    assert getattr(settings.optimizer, name) == value and not told


def test_an_option_without_effect_is_still_checked():
    with pytest.raises(SettingError, match="momentum=7 is not valid"):
        settings_of("optimizer.name=adam", "optimizer.momentum=7")


@pytest.mark.parametrize(
    "typed",
    [
        "method=icf strategies.icf.weight=5",
        "method=derpp lambda=0.3 strategies.dark.weight=0.2",
        "method=er addon=ider strategies.idempotent_distillation.weight=2",
    ],
)
def test_a_run_is_not_labelled_with_a_lambda_that_it_does_not_use(typed):
    with pytest.raises(SettingError, match="with lambda= instead"):
        settings_of(*typed.split())


def test_other_terms_take_a_weight_of_their_own():
    settings, _ = settings_of("method=derpp", "addon=ider", "lambda=0", "strategies.dark.weight=0.7")
    assert (settings.weight, settings.strategies["dark"]["weight"]) == (0, 0.7)
