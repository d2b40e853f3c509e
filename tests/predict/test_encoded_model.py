"""The model of a run with an encoder: from images of any size to scores."""

import copy
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import CLOSED_FORM
from finished_runs import check_each_image_alone, trained
from helpers import own
from PIL import ExifTags, Image

import cl_sweeps
from cl_sweeps import SettingError, Strategy
from cl_sweeps.encoders.card import Card
from cl_sweeps.encoders.preprocess import cropped
from cl_sweeps.predict.crop import Crop
from cl_sweeps.predict.encoded import OPEN_AT_ONCE

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.integers(256, size=shape, dtype=np.uint8)


def as_tensor(*images):
    return torch.from_numpy(np.stack([np.atleast_3d(image) for image in images])).permute(0, 3, 1, 2)


@pytest.fixture(scope="module")
def run(on_features, tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    (result,) = cl_sweeps.run(*on_features, "method=er", "tasks=2", "precision=fp32", "workers=1", f"store={store}")
    return Path(result["folder"])


@pytest.fixture(scope="module")
def model(run):
    return cl_sweeps.load(run)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("resize", "squash", "channels"), [(32, False, 3), (37, False, 3), (37, True, 1)])
def test_the_crop_in_the_module_is_pillows(interpolation, resize, squash, channels):
    steps = {"resize": resize, "squash": squash, "channels": channels, "interpolation": interpolation}
    card = Card(name="", architecture="", weights="", width=1, size=32, mean=[], std=[], **steps)
    for size in [(32, 32), (1, 1), (9, 14), (64, 64), (33, 32), (301, 200), (120, 777), (37, 42), (2, 900)]:
        for image in (noise(*size, 3), noise(*size)):
            expected = as_tensor(cropped(card, Image.fromarray(image).convert("RGB")))
            errors = (Crop(card)(as_tensor(image).float()) - expected).abs()
            assert errors.max() <= 2, size
            assert errors.mean() < 0.05, size


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_in_the_runs_precision_it_gives_the_runs_scores(on_features, precision, tmp_path):
    _, images, logits = trained(tmp_path, *on_features, "method=er", "tasks=2", f"precision={precision}")
    model = cl_sweeps.load(tmp_path, precision=precision)
    np.testing.assert_allclose(model.logits(images), logits, atol=1e-5)
    np.testing.assert_allclose(model.logits(images[7:8]), logits[7:8], atol=1e-5)
    assert np.allclose(cl_sweeps.load(tmp_path).logits(images), logits, atol=1e-5) == (precision == "fp32")
    with pytest.raises(SettingError, match="precision='half'"):
        cl_sweeps.load(tmp_path, precision="half")


@pytest.mark.parametrize("method", [*CLOSED_FORM, "er", "derpp", "icarl", "icf", "ider", "best"])
def test_a_methods_model_has_its_scores_whatever_the_batch(on_features, method, tmp_path):
    settings = [item for item in on_features if item.startswith(("data.", "encoder", "device", "threads"))]
    if method == "ranpac":
        settings.append("strategies.ranpac.size=300")
    _, images, logits = trained(tmp_path, *settings, f"method={method}", "tasks=2", "precision=fp32")
    model = cl_sweeps.load(tmp_path)
    np.testing.assert_allclose(model.logits(images), logits, atol=1e-4 * np.abs(logits).max())
    check_each_image_alone(model, images)


def test_tensors_of_any_size_score_as_their_pictures_do(model):
    for image in (noise(90, 61, 3), noise(20, 45)):
        expected = torch.from_numpy(model.logits([image]))
        for batch in (as_tensor(image), as_tensor(image) / 255, as_tensor(image).double() / 255):
            torch.testing.assert_close(copy.deepcopy(model)(batch), expected, atol=2e-3, rtol=0)
    crop = as_tensor(cropped(model.card, Image.fromarray(image).convert("RGB")))
    torch.testing.assert_close(model.network((crop / 255 - model.mean[0]) / model.std[0]), expected)
    for wrong in (batch * 255, batch[0], batch[:0], as_tensor(noise(9, 9, 2)), image):
        with pytest.raises(SettingError, match="images must be"):
            model(wrong)


def test_gradients_reach_the_image(model):
    image = (as_tensor(noise(50, 40, 3)) / 255).requires_grad_()
    model(image)[0, 0].backward()
    assert image.grad.abs().sum() > 0


def test_files_pictures_and_arrays_of_mixed_sizes(model, tmp_path):
    colour, grey = noise(300, 170, 3), noise(40, 55)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(colour)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.new("RGBA", (30, 50)).save(tmp_path / "clear.png")
    expected = model.logits([colour, grey, np.full((50, 30), 255, np.uint8), colour])
    with Image.open(tmp_path / "turned.png") as picture:
        images = [tmp_path / "turned.png", str(tmp_path / "deep.png"), tmp_path / "clear.png", picture]
        assert np.array_equal(model.logits(iter(images)), expected)
        assert model.predict(images) == [model.classes[output] for output in expected.argmax(axis=1)]
        np.testing.assert_allclose(model.probabilities(images), torch.tensor(expected).softmax(dim=1))
    (tmp_path / "text.png").write_text("no image")
    for wrong in ([], colour, grey, [grey / 255], tmp_path, tmp_path / "text.png", ["absent.png"], [None]):
        with pytest.raises(SettingError, match="images"):
            model.logits(wrong)


def test_only_a_few_images_are_held_at_once(model):
    alive, counts = weakref.WeakValueDictionary(), []

    def images():
        for i in range(60):
            alive[i] = image = noise(40, 40, 3)
            counts.append(len(alive))
            yield image

    assert len(model.logits(images())) == 60
    assert max(counts) <= 3 * OPEN_AT_ONCE


def test_a_store_that_is_moved_needs_no_cache_and_a_lone_run_no_store(run, model, tmp_path, monkeypatch):
    images = noise(3, 20, 20)
    store = shutil.copytree(run.parents[1], tmp_path / "moved")
    alone = shutil.copytree(run, tmp_path / "elsewhere/models/mine")
    assert np.array_equal(cl_sweeps.load(alone).logits(images), model.logits(images))
    monkeypatch.setenv("CL_SWEEPS_CACHE", str(tmp_path / "cache"))
    assert np.array_equal(cl_sweeps.load(store / "runs" / run.name).logits(images), model.logits(images))
    (weights,) = store.glob("encoders/*.pt")
    with pytest.raises(SettingError, match=f"small_vit.pt.*Copy encoders/{weights.name}"):
        cl_sweeps.load(alone)
    content = torch.load(weights)
    content["state"]["cls_token"] += 1
    torch.save(content, weights)
    with pytest.raises(SettingError, match="is damaged"):
        cl_sweeps.load(store / "runs" / run.name)


def test_a_timm_name_is_fetched_again_and_must_give_the_same_weights(on_features, tmp_path, monkeypatch):
    import timm

    create, hub = timm.create_model, {"shift": 0.0}

    def without_network(name, pretrained, **options):
        model = create(name, **options)
        if pretrained:
            model.cls_token.data += hub["shift"]
        return model

    def load_with_empty_cache(name):
        monkeypatch.setenv("CL_SWEEPS_CACHE", str(tmp_path / name))
        return cl_sweeps.load(tmp_path / "run")

    monkeypatch.setattr(timm, "create_model", without_network)
    monkeypatch.setenv("CL_SWEEPS_CACHE", str(tmp_path / "first"))
    settings = [item for item in on_features if not item.startswith(("encoder=", "encoder_architecture="))]
    _, images, logits = trained(tmp_path / "run", *settings, "encoder=test_vit", "tasks=1", "precision=fp32")
    np.testing.assert_allclose(load_with_empty_cache("same").logits(images), logits, atol=1e-5)
    hub["shift"] = 1.0
    with pytest.raises(SettingError, match="other weights under that name"):
        load_with_empty_cache("changed")
    hub.clear()
    with pytest.raises(SettingError, match="could not fetch"):
        load_with_empty_cache("offline")


class Tally(Strategy):
    training_only = ("sums",)

    def build(self, learner):
        self.register_buffer("sums", torch.zeros(learner.network.classes))
        self.register_buffer("bias", torch.zeros(learner.network.classes))

    def end_task(self, learner):
        self.sums += learner.labels[learner.task.train].bincount(minlength=len(self.sums))
        self.bias.copy_(self.sums)

    def readouts(self):
        return {"tally": lambda step: step.forward().logits + self.bias}


def test_what_serves_only_training_is_neither_stored_nor_held(on_features, tmp_path):
    run, images, logits = trained(tmp_path, *on_features, own(Tally), "readout=tally", "tasks=2", "precision=fp32")
    model = cl_sweeps.load(tmp_path)
    for names in (torch.load(run.weights)["state"], model.state_dict()):
        assert not [name for name in names if name.endswith("sums")]
    np.testing.assert_allclose(model.logits(images), logits, atol=1e-4)
