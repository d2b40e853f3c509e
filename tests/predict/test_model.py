"""Finished runs as models, with the example add-on on every method."""

import copy
from functools import cache

import commands
import helpers
import numpy as np
import pytest
import torch
from commands import METHODS, ROOT
from finished_runs import check_each_image_alone, check_nothing_twice, trained
from helpers import same_state, train
from sample_data import save

import cl_sweeps
from cl_sweeps import SettingError
from cl_sweeps.config.composer import Composer
from cl_sweeps.data import cache as data_cache


@cache
def with_examples():
    return Composer(ROOT / "examples")


@pytest.fixture
def examples(monkeypatch):
    monkeypatch.setattr(commands, "composer", with_examples)


@pytest.fixture
def short(tiny, tmp_path):
    return [*tiny, "method=er", "tasks=2", "epochs=1", "workers=1", f"store={tmp_path / 'store'}"]


@pytest.mark.parametrize("method", METHODS)
def test_the_example_goes_on_any_method_and_its_model_loads(tiny, examples, method, tmp_path, monkeypatch):
    run, images, logits = trained(tmp_path, *tiny, f"method={method}", "addon=anchor", "tasks=2", "diagnostics_every=1")
    logged = {name for row in run.read("history")["rows"] for name in row}
    assert ({"loss/anchor", "grad_norm/anchor"} <= logged) == (method != "joint")
    monkeypatch.setattr(data_cache, "open_entry", None)
    assert np.array_equal(cl_sweeps.load(tmp_path).logits(images), logits)
    check_each_image_alone(cl_sweeps.load(tmp_path, precision="fp32"), images)
    check_nothing_twice(run.weights, run.continuation)


@pytest.mark.parametrize(("method", "networks"), [("ider", 1), ("best", 1), ("clser", 2)])
def test_a_finished_run_keeps_only_the_networks_that_it_needs(tiny, method, networks, tmp_path):
    run, _, _ = trained(tmp_path, *tiny, f"method={method}", "tasks=2")
    files = [torch.load(path, weights_only=True) for path in (run.weights, run.continuation) if path.exists()]
    assert sum(name.endswith(".first.0.weight") for file in files for name in file["state"]) == networks


def test_a_checkpoint_between_tasks_holds_the_teacher_and_the_network_as_one(tiny, tmp_path):
    train(*tiny, "method=ider", "tasks=2", checkpoint=tmp_path / "checkpoint.pt")
    check_nothing_twice(tmp_path / "checkpoint.pt")


@pytest.mark.parametrize("readout", ["nearest_mean", "second_pass"])
def test_a_model_keeps_its_readout_and_reads_files(tiny, readout, tmp_path):
    _, images, logits = trained(tmp_path, *tiny, "method=ider", "tasks=2", "class_order=3", f"readout={readout}")
    model = cl_sweeps.load(tmp_path)
    files = [tmp_path / f"{i}.png" for i in range(len(images))]
    for file, image in zip(files, images, strict=True):
        save(file, image.repeat(3, axis=2))
    assert np.array_equal(model.logits(files), logits)
    assert model.predict(images[..., 0]) == [model.classes[output] for output in logits.argmax(axis=1)]
    for wrong in (images / 255, images[0], images[:0], np.zeros((40, 60, 3), np.uint8)):
        with pytest.raises(SettingError, match="images"):
            model.logits(wrong)
    with pytest.raises(SettingError, match="missing or damaged"):
        cl_sweeps.load(tmp_path / "nothing")


def test_a_pretrained_model_loads_without_a_download(tiny, tmp_path, monkeypatch):
    timm = pytest.importorskip("timm")
    asked, create = [], timm.create_model

    def without_weights(name, pretrained, **options):
        asked.append(pretrained)
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", without_weights)
    monkeypatch.setattr("cl_sweeps.backbones.timm_models.weights_digest", lambda name: "digest")
    backbone = ["backbone=timm", "backbone.name=test_resnet", "backbone.input_size=32", "backbone.pretrained=true"]
    _, images, logits = trained(tmp_path, *(item for item in tiny if "backbone" not in item), *backbone, "tasks=1")
    assert np.array_equal(cl_sweeps.load(tmp_path).logits(images), logits)
    assert asked == [True, False]


def test_the_example_resumes_and_can_be_captured(tiny, examples, tmp_path, monkeypatch):
    helpers.check_resume([*tiny, "method=er", "addon=anchor"], tmp_path)
    helpers.check_capture(tiny, "method=er addon=anchor", monkeypatch)


def test_the_example_at_weight_zero_is_the_base_method(short, examples):
    base, off, on = (
        train(*short, *more).learner.network for more in ([], ["addon=anchor", "lambda=0"], ["addon=anchor"])
    )
    assert same_state(base, off)
    assert not same_state(base, on)


@pytest.mark.parametrize("method", ["best", "icarl", "clser", "npcl", "er"])
def test_a_model_and_its_network_are_modules_that_score_as_it_predicts(tiny, method, tmp_path):
    _, images, logits = trained(tmp_path, *tiny, f"method={method}", "tasks=2", "precision=fp32")
    model, logits = cl_sweeps.load(tmp_path), torch.from_numpy(logits)
    batch = torch.from_numpy(images).permute(0, 3, 1, 2)
    normalised = (batch / 255 - model.mean[0]) / model.std[0]
    with torch.inference_mode():
        assert torch.equal(model(batch), logits)
        assert torch.equal(copy.deepcopy(model)(batch / 255), logits)
        torch.testing.assert_close(model.network(normalised), logits, atol=1e-4, rtol=1e-4)
    for wrong in (normalised, batch.float(), batch[:, :, :20], images):
        with pytest.raises(SettingError, match="images must be"):
            model(wrong)


def test_a_model_can_be_exported_with_its_readout(tiny, tmp_path):
    _, images, logits = trained(tmp_path, *tiny, "method=best", "tasks=2", "precision=fp32")
    batch = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
    exported = torch.export.export(
        cl_sweeps.load(tmp_path), (batch[:4],), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    torch.testing.assert_close(exported.module()(batch), torch.from_numpy(logits), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("method", ["er", "ider", "best"])
def test_the_model_of_a_domain_stream_takes_images_as_a_domain_shows_them(tiny, method, tmp_path):
    settings = [*tiny, f"method={method}", "benchmark=quick_domains", "precision=fp32"]
    _, images, logits = trained(tmp_path, *settings)
    table = helpers.make_learner(*settings).scenario.pixel_table
    shown = np.pad(images.reshape(len(images), -1), ((0, 0), (0, 1)))[:, table[-1]].reshape(images.shape)
    np.testing.assert_allclose(cl_sweeps.load(tmp_path).logits(shown), logits[-len(images) :], atol=1e-4)
