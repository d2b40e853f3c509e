"""Adding data to a finished run."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import job_list, make_job
from helpers import check_resume
from sample_data import save

import cl_sweeps
from cl_sweeps.data.sources import QUICK
from cl_sweeps.errors import SettingError
from cl_sweeps.sweep import work

QUIET = ["device=cpu", "threads=1", "workers=1", "wandb.mode=disabled", "report=false"]
ON_PIXELS = ["backbone=mlp", "epochs=8", "batch_size=16", "buffer=24"]
CLASSES = {"trouser": 1, "bag": 8, "boot": 9, "shirt": 0}


def write(root, names, train=range(20), test=range(8)):
    with np.load(QUICK) as sample:
        for split, numbers in (("train", train), ("test", test)):
            images, labels = sample[f"x_{split}"], sample[f"y_{split}"]
            for name in names:
                for i in numbers:
                    save(root / split / name / f"{i}.png", images[labels == CLASSES[name]][i].squeeze())
    return root


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    write(root / "first", ["bag", "trouser"])
    write(root / "second", ["boot", "shirt"])
    write(root / "more", ["bag"], train=range(20, 30))
    write(root / "all", CLASSES)
    write(root / "all", ["bag"], train=range(20, 30))
    return root


def train(store, data, *settings):
    (result,) = cl_sweeps.run("benchmark=custom", f"data.path={data}", f"store={store}", *QUIET, *settings)
    return result


def go_on(run, data, *settings):
    store = Path(run["folder"]).parents[1]
    (result,) = cl_sweeps.run(f"start_from={run['folder']}", f"data.path={data}", f"store={store}", *QUIET, *settings)
    return result


def accuracy(run, folder):
    files = sorted(folder.glob("test/*/*.png"))
    return np.mean(np.array(cl_sweeps.load(run).predict(files)) == [file.parent.name for file in files])


def content(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture(scope="module")
def first_run(folders, tmp_path_factory):
    return train(tmp_path_factory.mktemp("store"), folders / "first", "tasks=1", "method=derpp", "seed=7", *ON_PIXELS)


@pytest.mark.parametrize("method", ["er", "derpp", "icarl", "icf", "ider", "best"])
def test_a_run_learns_new_classes_and_more_images_without_its_first_data(tmp_path, folders, method):
    shutil.copytree(folders / "first", tmp_path / "first")
    first = train(tmp_path, tmp_path / "first", "tasks=1", f"method={method}", *ON_PIXELS)
    shutil.rmtree(tmp_path / "first")
    before = content(first["folder"])
    second = go_on(first, folders / "second")
    assert second["classes"] == ["bag", "trouser", "boot", "shirt"]
    assert min(accuracy(second, folders / name) for name in ("first", "second")) > 0.6
    assert content(first["folder"]) == before
    third = go_on(second, folders / "more", "epochs=2")
    assert (third["classes"], third["task_classes"]) == (second["classes"], [2, 2, 0])
    assert third["weights_sha256"] != second["weights_sha256"]
    assert accuracy(third, folders / "all") > 0.6


@pytest.mark.parametrize("method", ["ncm", "ridge", "ranpac", "fecam", "slda", "best", "er"])
def test_a_run_on_features_goes_on(tmp_path, folders, small_encoder, method):
    own = {"ranpac": ["strategies.ranpac.size=200"], "er": ["epochs=30", "batch_size=8"]}
    settings = [f"method={method}", *small_encoder, *own.get(method, [])]
    run = train(tmp_path, folders / "first", "tasks=2", *settings)
    run = go_on(go_on(run, folders / "second", "tasks=2"), folders / "more")
    assert run["task_classes"] == [1, 1, 1, 1, 0]
    assert accuracy(run, folders / "all") > 0.5  # the classes of either folder are half of them
    if method == "ncm":
        files = sorted((folders / "all").glob("*/*/*.png"))
        at_once = train(tmp_path, folders / "all", "tasks=1", *settings)
        assert cl_sweeps.load(run).predict(files) == cl_sweeps.load(at_once).predict(files)


def test_the_learner_starts_with_the_runs_model_and_memory(tmp_path, folders):
    first = train(tmp_path, folders / "first", "tasks=1", "method=ider", "precision=fp32", *ON_PIXELS)
    job = make_job(f"start_from={first['folder']}", f"data.path={folders / 'second'}", *QUIET)
    learner = work.build(job, torch.device("cpu"))
    items = learner.memory.items
    stored = learner.bank.pixels[items].numpy()
    with torch.no_grad():
        scores = torch.cat([step.forward().logits for step in learner.steps_over(items)])
    np.testing.assert_allclose(scores[:, :2], cl_sweeps.load(first).logits(stored), atol=1e-4)
    assert (scores[:, :2].argmax(dim=1) == learner.labels[items]).float().mean() > 0.9
    assert (len(items), learner.memory.offered) == (24, 8 * 40)


def test_a_continued_run_resumes_exactly(tmp_path, folders, first_run):
    settings = [f"start_from={first_run['folder']}", f"data.path={folders / 'second'}", "tasks=2", "epochs=2"]
    check_resume([*settings, *QUIET], tmp_path)


def test_earlier_classes_are_scored_if_the_new_data_has_test_images_of_them(tmp_path, folders, first_run):
    write(tmp_path / "new", ["boot"])
    write(tmp_path / "new", ["bag", "trouser"], train=[])
    run = go_on(first_run, tmp_path / "new")
    assert run["test_counts"] == [8, 8, 8]
    assert run["final_accuracy"] == pytest.approx(100 * accuracy(run, tmp_path / "new"))


def test_settings_are_inherited_and_only_those_of_training_may_change(folders, first_run):
    base = [f"start_from={first_run['folder']}", f"data.path={folders / 'second'}", *QUIET]
    job = make_job(*base)
    assert (job.settings.method, job.settings.seed, job.settings.epochs, job.settings.buffer) == ("derpp", 7, 8, 24)
    assert make_job(*base, "method=derpp", "seed=7", "benchmark=custom", *ON_PIXELS).name == job.name
    assert [one.settings.lr for one in job_list(*base, "lr=0.1,0.2", "buffer=50").jobs] == [0.1, 0.2]
    assert first_run["folder"] not in str(job.public())
    for setting in ("method=er", "seed=42", "buffer=5", "lambda=3", "backbone=convnet", "addon=icf", "memory=greedy"):
        with pytest.raises(SettingError, match="cannot be set with start_from"):
            make_job(*base, setting)


def test_what_cannot_be_continued_is_refused(tmp_path, folders, first_run):
    other = train(tmp_path, folders / "first", "tasks=1", "method=finetune", "backbone=mlp", "epochs=1")
    assert not Path(other["folder"], "continuation.pt").exists()
    with pytest.raises(SettingError, match="method=finetune cannot be continued"):
        go_on(other, folders / "second")
    with pytest.raises(SettingError, match="not a run's folder"):
        make_job(f"start_from={folders / 'first'}", f"data.path={folders / 'second'}")
    with pytest.raises(SettingError, match=r"needs data\.path"):
        make_job(f"start_from={first_run['folder']}")
    shutil.copytree(folders / "more/train/bag", tmp_path / "respelt/Bag")
    with pytest.raises(SettingError, match=r"'Bag'.*'bag'"):
        go_on(first_run, tmp_path / "respelt")


@pytest.mark.parametrize("tested", [["bag"], ["bag", "trouser"]])
def test_a_test_folder_without_the_new_classes_is_refused(tmp_path, first_run, tested):
    write(tmp_path, ["boot"], test=[])
    write(tmp_path, tested, train=[])
    with pytest.raises(SettingError, match="Each class in train/ needs some in test/"):
        make_job(f"start_from={first_run['folder']}", f"data.path={tmp_path}")


def test_the_same_data_is_not_learned_twice(folders, first_run):
    with pytest.raises(SettingError, match="Give new images"):
        go_on(go_on(first_run, folders / "more", "epochs=1"), folders / "more")


def test_a_store_with_one_run_stands_for_that_run(folders, tmp_path):
    first = train(tmp_path, folders / "first", *ON_PIXELS, "method=er", "tasks=1")
    assert cl_sweeps.load(tmp_path).classes == first["classes"]
    settings = [f"start_from={tmp_path}", f"data.path={folders / 'second'}", *QUIET]
    with pytest.raises(SettingError, match="could not be repeated"):
        cl_sweeps.run(*settings, f"store={tmp_path}")
    (second,) = cl_sweeps.run(*settings, f"store={tmp_path / 'other'}")
    assert second["name"] == go_on(first, folders / "second")["name"]
    with pytest.raises(SettingError, match="holds 2 finished runs"):
        cl_sweeps.load(tmp_path)


def test_a_few_more_images_leave_bests_other_classes_alone(tmp_path):
    known = write(tmp_path / "known", CLASSES, train=range(80), test=range(40))
    first = train(tmp_path / "store", known, "tasks=1", "method=best", "backbone=convnet", "precision=fp32")
    few = write(tmp_path / "few", ["bag"], train=range(80, 84), test=range(1))
    before = accuracy(first, known)
    assert before > 0.85
    assert accuracy(go_on(first, few, "epochs=1"), known) > before - 0.03
