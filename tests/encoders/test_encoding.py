"""Choosing an encoder, and encoding each image once."""

import shutil

import numpy as np
import pytest
import timm
import torch
from commands import job_list, make_job
from PIL import Image
from sample_data import noise, save, write_classes

import cl_sweeps
from cl_sweeps.encoders import encoder as engine
from cl_sweeps.encoders import features as cached
from cl_sweeps.encoders.card import cached_weights
from cl_sweeps.encoders.choice import preprocessing
from cl_sweeps.encoders.preprocess import cropped
from cl_sweeps.errors import SettingError
from cl_sweeps.sweep import encoding, inputs, work

QUIET = ["device=cpu", "threads=1", "wandb.mode=disabled", "report=false"]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CL_SWEEPS_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def photographs(tmp_path):
    write_classes(tmp_path / "photos", count=5, side=40)
    return ["benchmark=custom", f"data.path={tmp_path / 'photos'}", "tasks=1", "method=finetune", "epochs=1", *QUIET]


@pytest.fixture
def encoded(monkeypatch):
    """The number of images of each pass."""
    counts, one_pass = [], engine.Encoder.one_pass
    monkeypatch.setattr(
        engine.Encoder, "one_pass", lambda self, crops: counts.append(len(crops)) or one_pass(self, crops)
    )
    return counts


def features(*settings):
    return work.build(make_job(*settings), torch.device("cpu")).bank.pixels.flatten(1)


def weights_path(small_encoder):
    return small_encoder[0].removeprefix("encoder=").strip("'")


def test_features_are_timms_own_from_the_files_at_full_resolution(tmp_path, small_encoder, photographs):
    for i, shape in enumerate([(300, 200), (150, 411), (20, 33)]):
        save(tmp_path / "photos/cat" / f"{i}.png", noise(*shape, 3, seed=i))
    model = timm.create_model("test_vit", checkpoint_path=weights_path(small_encoder)).eval()
    model.reset_classifier(0)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    files = sorted((tmp_path / "photos").glob("*/*.png"))
    with torch.no_grad():
        expected = model(torch.stack([transform(Image.open(file)) for file in files]))
    torch.testing.assert_close(
        features(*photographs, *small_encoder[:2], "precision=fp32"), expected, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(("recipe", "side"), [("ranpac", 224), ("pilot", 256)])
def test_the_papers_recipes(small_encoder, photographs, recipe, side):
    vit, resnet = (vars(timm.get_pretrained_cfg(name)) for name in ("vit_base_patch16_224", "resnet50"))
    card = make_job(*photographs, *small_encoder).encoder.model_copy(update=preprocessing(vit, None, recipe))
    picture, margin = Image.fromarray(noise(32, 32, 3)), (side - 224) // 2
    expected = np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC))[margin:, margin:][:224, :224]
    assert np.array_equal(cropped(card, picture), expected)
    assert (card.mean, card.std) == ([0, 0, 0], [1, 1, 1])
    assert preprocessing(resnet, None, recipe)["mean"] == [0.485, 0.456, 0.406]


def test_a_very_long_image_is_not_scaled_whole(small_encoder, photographs):
    card = make_job(*photographs, *small_encoder).encoder
    strip = np.zeros((2, 60_001, 3), dtype=np.uint8)
    strip[:, 29_990:30_010] = 200
    assert (cropped(card, Image.fromarray(strip)) == 200).all()


def test_turned_grey_transparent_and_deep_files_are_read_as_they_look(tmp_path, small_encoder, photographs):
    grey, folder = noise(40, 50), tmp_path / "photos/cat"
    exif = Image.Exif()
    exif[0x0112] = 6
    save(folder / "0.png", np.dstack([grey] * 3))
    save(folder / "1.png", grey)
    save(folder / "2.png", np.rot90(grey).copy(), exif=exif)
    save(folder / "3.png", np.dstack([grey] * 3 + [np.full_like(grey, 255)]))
    save(folder / "4.png", grey.astype(np.uint16) * 257)
    rows = features(*photographs, *small_encoder)[:5]
    assert all(torch.equal(row, rows[0]) for row in rows)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_features_depend_neither_on_the_batch_nor_on_the_threads(small_encoder, photographs, precision):
    card = make_job(*photographs, *small_encoder).encoder
    encoder = engine.Encoder(card, cached_weights(card.weights), precision, torch.device("cpu"))
    images = list(noise(7, 40, 40, 3))
    together = encoder.encode(images, Image.fromarray, threads=2)
    assert np.array_equal(together, np.concatenate([encoder.encode([one], Image.fromarray, 1) for one in images]))


@pytest.mark.gpu
def test_a_gpu_gives_the_features_of_a_cpu(small_encoder, photographs):
    card, images = make_job(*photographs, *small_encoder).encoder, list(noise(7, 40, 40, 3))
    on_cpu, on_gpu = (
        engine.Encoder(card, cached_weights(card.weights), "fp32", torch.device(name)).encode(
            images, Image.fromarray, 2
        )
        for name in ("cpu", "cuda:0")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-3)


def test_each_image_is_encoded_once_for_all_runs_and_later_sweeps(tmp_path, small_encoder, photographs, encoded):
    settings = [*photographs, *small_encoder, "workers=1", f"store={tmp_path / 'store'}"]
    cl_sweeps.run(*settings, "dry_run=true")
    assert sum(encoded) == 0
    assert len(cl_sweeps.run(*settings, "seed=1,2")) == 2
    assert sum(encoded) == 10
    save(tmp_path / "photos/cat/new.png", noise(30, 30, 3, seed=9))
    shutil.move(tmp_path / "photos", tmp_path / "moved")
    assert encoding.count_missing([make_job(*settings, f"data.path={tmp_path / 'moved'}")]) == 1
    cl_sweeps.run(*settings, f"data.path={tmp_path / 'moved'}", "class_order=3")
    assert sum(encoded) == 11


def test_runs_on_the_same_images_look_their_features_up_once(small_encoder, photographs, monkeypatch):
    first = features(*small_encoder, *photographs)
    lookups, look_up = [], cached.Features.look_up
    monkeypatch.setattr(cached.Features, "look_up", lambda self: (lookups.append(self), look_up(self)))
    assert torch.equal(features(*small_encoder, *photographs, "seed=1", "class_order=3"), first)
    assert not lookups
    fewer = features(*small_encoder, *photographs, "scale.keep=0.5")
    assert len(lookups) == 1
    assert fewer.any(dim=1).sum() < first.any(dim=1).sum()


def test_encoding_goes_on_after_a_stop_and_replaces_a_damaged_file(
    tmp_path, small_encoder, photographs, encoded, monkeypatch
):
    monkeypatch.setattr(cached, "SAVED_TOGETHER", 4)
    ((_, needed),) = encoding.needs([make_job(*photographs, *small_encoder)])

    def stop(done, total):
        if done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        needed.encode_missing("cpu", 1, stop)
    whole = features(*photographs, *small_encoder)
    assert encoded == [4, 4, 2]
    part = max(needed.store.folder.glob("*.npz"), key=lambda path: path.stat().st_size)
    content = bytearray(part.read_bytes())
    content[len(content) // 2] ^= 1
    part.write_bytes(content)
    inputs._recent.clear()  # as in a later command
    assert torch.equal(features(*photographs, *small_encoder), whole)
    assert encoded == [4, 4, 2, 4]


def test_a_file_that_changes_meanwhile_is_not_stored_under_its_old_key(tmp_path, small_encoder, photographs):
    ((_, needed),) = encoding.needs([make_job(*photographs, *small_encoder)])
    save(tmp_path / "photos/dog/1.png", noise(40, 40, 3, seed=5))
    with pytest.raises(SettingError, match=r"1\.png has changed"):
        needed.encode_missing("cpu", 1)


def test_weights_and_preprocessing_name_a_run_and_a_files_name_does_not(tmp_path, small_encoder, photographs):
    state = torch.load(weights_path(small_encoder))
    torch.save({"state_dict": {f"module.{name}": value for name, value in state.items()}}, tmp_path / "wrapped.pth")
    torch.save(state | {"norm.bias": state["norm.bias"] + 1}, tmp_path / "other.pt")
    base = [*photographs, *small_encoder]
    first = make_job(*base)
    assert make_job(*base, f"encoder={tmp_path / 'wrapped.pth'}").name == first.name
    assert str(tmp_path.parent) not in str(first.public())
    for change in (f"encoder={tmp_path / 'other.pt'}", "preprocess=pilot", "encoder_size=48"):
        assert make_job(*base, change).name != first.name
        assert not torch.allclose(features(*base, change), features(*base))


def test_labels_tell_encoders_from_pixels(tiny, small_encoder):
    listed = job_list(tiny[0], "method=er", f"{small_encoder[0]},null", *small_encoder[1:])
    assert list(listed.labels.values()) == [
        "er buffer=200 encoder=small_vit.pt encoder_size=32 preprocess=model",
        "er buffer=200",
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("encoder=vit_base_patch16_22", "not a timm model. Did you mean vit_base_patch16_224"),
        ("encoder=google/vit-base-patch16-224", "not a timm model"),
        ("encoder=resnet18.nothing", "has no tag nothing. Its tags are: .*a1_in1k"),
        ("encoder=absent.pt", "is not a file"),
        ("encoder=FILE", "encoder_architecture="),
        ("encoder=FILE encoder_architecture=test_resnet", "does not hold the weights"),
        ("encoder=resnet18 backbone=resnet18", "reads images"),
        ("inputs=features", "follows encoder"),
    ],
)
def test_a_wrong_choice_gets_one_message(small_encoder, photographs, settings, message):
    with pytest.raises(SettingError, match=message):
        make_job(*photographs, *settings.replace("FILE", weights_path(small_encoder)).split())


def test_a_file_with_only_some_of_the_weights_is_refused(tmp_path, small_encoder, photographs):
    state = torch.load(weights_path(small_encoder))
    torch.save({name: value for name, value in state.items() if name != "norm.bias"}, tmp_path / "part.pt")
    with pytest.raises(SettingError, match=r"lacks 1 of them, such as norm\.bias"):
        make_job(*photographs, *small_encoder, f"encoder={tmp_path / 'part.pt'}")


def test_a_name_is_fetched_once_and_recorded_with_its_tag(photographs, monkeypatch):
    create, online = timm.create_model, [True]

    def from_a_hub(name, pretrained, **options):
        if pretrained and not online:
            raise OSError("no route")
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", from_a_hub)
    assert make_job(*photographs, "encoder=test_vit").settings.encoder == "test_vit.r160_in1k"
    online.clear()
    assert features(*photographs, "encoder=test_vit").shape == (10, 64)
    with pytest.raises(SettingError, match=r"could not be fetched \(no route\)"):
        make_job(*photographs, "encoder=test_resnet")
