"""Promises that hold for each file under conf/method and conf/addon."""

import resource

import pytest
import torch
from commands import RECIPES
from helpers import (
    check_capture,
    check_resume,
    make_learner,
    outcome,
    same_state,
    train,
)

from cl_sweeps.errors import SettingError
from cl_sweeps.files import is_whole
from cl_sweeps.training import checkpoint
from cl_sweeps.training.blocks import capturable

EAGER = {"method=gem", "method=npcl"}
NEED_IMAGES = {"method=scr", "method=xder"}


@pytest.mark.parametrize("recipe", RECIPES)
def test_on_features_it_runs_or_says_why_not(on_features, recipe):
    settings = [*on_features, *recipe.split(), "tasks=2", "epochs=1", "backbone.width=16"]
    if recipe in NEED_IMAGES:
        with pytest.raises(SettingError, match=r"leaves it only features: .*distorted"):
            make_learner(*settings)
    else:
        loop = train(*settings)
        scores = loop.progress.scores["test"][-1][loop.learner.settings.readout]
        assert sum(scores["test_counts"]) == 50
        assert loop.progress.steps or recipe.startswith("method=best")


@pytest.mark.parametrize("recipe", RECIPES)
def test_resume_is_exact(tiny, recipe, tmp_path):
    check_resume([*tiny, *recipe.split(), "optimizer.momentum=0.5", "lr=0.02"], tmp_path)


def test_resume_keeps_an_optimizer_that_spans_tasks(tiny, tmp_path):
    check_resume(
        [*tiny, "optimizer.name=adam", "optimizer.restart=false", "optimizer.milestones=[0.7]", "lr=0.01"], tmp_path
    )


def test_a_damaged_checkpoint_starts_its_run_again(tiny, tmp_path):
    path = tmp_path / "checkpoint.pt"
    unbroken = train(*tiny, checkpoint=path)
    whole = path.read_bytes()
    middle = whole.index(unbroken.learner.strategy["icf"].centroids[0].numpy().tobytes())
    for damaged in (whole[: len(whole) // 2], b"", whole[:middle] + bytes(8) + whole[middle + 8 :]):
        path.write_bytes(damaged)
        assert not is_whole(path)
        assert same_state(train(*tiny, checkpoint=path).learner, unbroken.learner)


@pytest.mark.parametrize("recipe", RECIPES)
def test_watching_a_run_does_not_change_it(tiny, recipe, monkeypatch):
    plain = train(*tiny, *recipe.split(), "diagnostics_every=0")
    monkeypatch.setattr("cl_sweeps.training.blocks.BLOCK_STEPS", 2)
    watched = train(*tiny, *recipe.split(), "diagnostics_every=1", "eval_every=1")
    assert any(name.startswith("grad_norm/") for row in watched.progress.history for name in row)
    assert same_state(watched.learner, plain.learner)
    assert watched.progress.scores == plain.progress.scores


@pytest.mark.parametrize("recipe", RECIPES)
def test_steps_can_be_captured(tiny, recipe, monkeypatch):
    if recipe in EAGER:
        assert not capturable(make_learner(*tiny, *recipe.split()))
    else:
        check_capture(tiny, recipe, monkeypatch)


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", [recipe for recipe in RECIPES if recipe not in EAGER])
def test_graphs_equal_eager_steps(tiny, recipe):
    settings = [*tiny, *recipe.split(), "device=cuda", "epochs=4", "batch_size=12", "optimizer.milestones=[0.6]"]
    eager = train(*settings, "graphs=false")
    graphed = train(*settings, "graphs=true")
    assert same_state(graphed.learner.network, eager.learner.network)
    assert outcome(graphed) == outcome(eager)


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", RECIPES)
def test_resume_is_exact_on_a_gpu(tiny, recipe, tmp_path):
    check_resume([*tiny, *recipe.split(), "device=cuda", "graphs=true", "epochs=3", "batch_size=12"], tmp_path)


@pytest.mark.gpu
def test_adam_graphs_equal_eager_steps_on_a_resnet(tiny, tmp_path):
    settings = [*tiny, "backbone=resnet18", "backbone.width=16", "device=cuda", "epochs=3", "batch_size=12"]
    settings += ["optimizer.name=adam", "optimizer.restart=false", "lr=0.001"]
    assert same_state(train(*settings, "graphs=true").learner, train(*settings, "graphs=false").learner)
    check_resume([*settings, "graphs=true"], tmp_path)


def test_a_large_checkpoint_waits_until_it_is_worth_writing(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "BYTES_PER_SECOND", 1)
    path = tmp_path / "checkpoint.pt"
    train(*tiny, "checkpoint_seconds=3600", checkpoint=path)
    assert not path.exists()
    train(*tiny, "checkpoint_seconds=0", checkpoint=path)
    assert is_whole(path)


def test_after_many_tasks_a_checkpoint_waits_in_proportion_to_its_cost(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "FEW_TASKS", 2)
    monkeypatch.setattr(checkpoint, "WORK_PER_SAVE", 10**9)
    for seconds, last_saved in ((3600, 2), (0, 4)):
        path = tmp_path / f"{seconds}.pt"
        train(*tiny, f"checkpoint_seconds={seconds}", checkpoint=path)
        assert torch.load(path, weights_only=True)["progress"]["task"] == last_saved


def test_a_write_that_runs_out_of_room_says_so_and_keeps_the_old_file(tmp_path):
    path = tmp_path / "checkpoint.pt"
    checkpoint.save_tensors(path, {"small": torch.zeros(1)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            checkpoint.save_tensors(path, {"large": torch.zeros(10**6)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(torch.load(path, weights_only=True)) == ["small"]


@pytest.mark.parametrize(("step", "method"), [(21, "best"), (28, "best"), (28, "bfp_id")])
def test_a_checkpoint_with_a_teacher_in_each_strategy_resumes_exactly(tiny, method, step, tmp_path):
    """Format 1, between two tasks and inside the second. Between tasks, LwF's teacher was still the older one."""
    settings, path = [*tiny, f"method={method}", "tasks=2", "checkpoint_seconds=0"], tmp_path / "checkpoint.pt"
    left = []

    def keep_checkpoint(row, share):
        if row["step"] == step and not left:
            left.append(torch.load(path, weights_only=True))

    unbroken = train(*settings, checkpoint=path, listener=keep_checkpoint)
    content = {name: value for name, value in left[0].items() if name not in ("loose", "groups")}
    is_stale = content["progress"]["epoch"] == 0
    state = {
        name: torch.zeros_like(tensor) if is_stale and ".teacher." in name else tensor
        for name, tensor in content["state"].items()
        if not name.startswith("teachers.") and not name.endswith("kept_means")
    }
    torch.save(content | {"format": 1, "state": state}, path)
    resumed = train(*settings, checkpoint=path)
    assert resumed.progress.resumes == 1
    assert same_state(resumed.learner, unbroken.learner)
