"""The replay baselines as configuration: their published settings, what they reduce to, and what they combine with."""

import numpy as np
import pytest
import torch
from commands import composer
from helpers import make_learner, same_state, train

from cl_sweeps.config.presets import make_settings
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import flatten

BASES = ["er_ace", "der", "derpp", "xder", "bfp", "clser", "icarl"]
SHORT = ["tasks=[4,1,5]", "epochs=1"]


@pytest.fixture(scope="module")
def gcil(tiny, tmp_path_factory):
    path = tmp_path_factory.mktemp("gcil") / "noise.npz"
    images = np.random.default_rng(0).integers(256, size=(400, 32, 32, 3), dtype=np.uint8)
    labels = np.arange(400) % 100
    np.savez(path, x_train=images[:300], y_train=labels[:300], x_test=images[300:], y_test=labels[300:])
    stream = ["benchmark=gcil_uniform", "benchmark.gcil.phase_size=40", "benchmark.gcil.max_classes=20", "tasks=3"]
    return [*tiny, *stream, f"data.path={path}", "backbone=convnet"]


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("finetune benchmark=cifar100", {"lr": 0.03}),
        ("joint benchmark=gcil_uniform", {"lr": 0.1, "epochs": 100}),
        ("er benchmark=fashion_mnist buffer=500", {"lr": 0.1, "replay_size": 10}),
        ("der benchmark=mnist buffer=500", {"lr": 0.03, "dark.weight": 1, "replay_size": 128}),
        ("derpp benchmark=cifar10 buffer=500", {"lr": 0.03, "dark.weight": 0.2, "replay.weight": 0.5}),
        ("derpp benchmark=gcil_longtail buffer=500", {"lr": 0.1, "dark.weight": 0.2, "replay.weight": 0.8}),
        ("xder benchmark=cifar100 buffer=2000", {"dark.weight": 0.6, "margins.margin": 0.2, "future.views": 2}),
        ("bfp benchmark=cifar10 buffer=500", {"memory": "balanced", "projection.logit_weight": 0.2, "lambda": 1}),
        ("clser benchmark=gcil_uniform buffer=200", {"epochs": 200, "semantic.stable_rate": 0.6, "lr": 0.1}),
        ("clser benchmark=gcil_uniform buffer=200 scale=small", {"epochs": 5, "semantic.decay": 0.95}),
        ("icarl benchmark=tinyimagenet", {"lr": 0.3, "optimizer.weight_decay": 1e-5, "memory": "herding"}),
        ("clser_id benchmark=gcil_longtail", {"lr": 0.03, "epochs": 50, "optimizer.milestones": [0.7, 0.9]}),
        ("clser_id lambda=0.3", {"idempotent_distillation.weight": 0.3, "semantic.weight": 0.15}),
        ("bfp_id lambda=0.3", {"idempotent_distillation.weight": 0.3, "projection.weight": 1}),
    ],
)
def test_presets(recipe, expected):
    settings, _ = make_settings(composer().compose(f"method={recipe}".split()), "fp32")
    found = {name.removeprefix("strategies."): value for name, value in flatten(settings.plain())}
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("at_zero", "base"),
    [
        ("der lambda=0", "finetune"),
        ("derpp strategies.replay.weight=0", "der lambda=0.1"),
        ("bfp lambda=0 strategies.dark.weight=0", "derpp lambda=0 memory=balanced"),
        ("clser lambda=0", "er"),
        ("bfp_id strategies.projection.weight=0", "ider strategies.idempotent_distillation.teacher_mode=eval"),
        ("clser_id strategies.semantic.weight=0", "ider"),
        ("xder strategies.future.weight=0 strategies.margins.weight=0", "xder ~strategies.future ~strategies.margins"),
        ("derpp addon=icf lambda=0", "derpp"),
        ("clser addon=ider lambda=0", "clser"),
    ],
)
def test_a_term_at_weight_zero_leaves_the_base_method(tiny, at_zero, base):
    first, second = (train(*tiny, *SHORT, "lr=0.05", *f"method={recipe}".split()) for recipe in (at_zero, base))
    assert same_state(first.learner.network, second.learner.network)


def terms_that_ran(loop):
    return {
        name.removeprefix("loss/") for row in loop.progress.history for name in row if "loss/" in name and row[name]
    }


@pytest.mark.parametrize("method", BASES)
def test_add_ons_join_the_methods_own_terms(tiny, method):
    own = terms_that_ran(train(*tiny, *SHORT, f"method={method}"))
    assert terms_that_ran(train(*tiny, *SHORT, f"method={method}", "addon=icf")) == own | {"icf"}
    added = {"second_pass", "replay_second_pass", "idempotent_distill", "replay_idempotent_distill"}
    assert terms_that_ran(train(*tiny, *SHORT, f"method={method}", "addon=ider")) == own | added


@pytest.mark.parametrize("method", [*BASES, "bfp_id", "clser_id"])
def test_other_memories(tiny, method):
    other = "greedy" if method == "icarl" else "per_task"
    least = 10 if method == "icarl" else 1  # it predicts by a mean for each class
    for setting, stored in (("buffer=0", 0), (f"buffer={least}", least), (f"memory={other}", 30)):
        learner = train(*tiny, *SHORT, f"method={method}", setting).learner
        assert len(learner.memory) == stored
        assert all(torch.isfinite(tensor).all() for tensor in learner.state_dict().values())


@pytest.mark.parametrize("method", ["er_ace", "derpp", "bfp", "clser_id"])
def test_gcil_runs(gcil, method):
    assert "replay_ce" in terms_that_ran(train(*gcil, f"method={method}"))


@pytest.mark.parametrize("method", ["xder", "icarl"])
def test_methods_with_a_block_of_outputs_per_task_refuse_gcil(gcil, method):
    with pytest.raises(SettingError, match=f"method={method} .* classes recur"):
        make_learner(*gcil, f"method={method}", "buffer=40")


def test_xder_refuses_a_memory_that_holds_the_current_task(tiny):
    with pytest.raises(SettingError, match=r"memory=reservoir.*Choose from: .*shrinking"):
        make_learner(*tiny, "method=xder", "memory=reservoir")
