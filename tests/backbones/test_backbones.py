"""Each backbone has two halves, takes IDER's feedback, and gives reproducible steps."""

import sys

import pytest
import torch
from helpers import Recorder, learner_inside, make_learner, needs_the_host, same_state, train
from torch.nn import functional as F

from cl_sweeps.backbones.timm_models import input_side, timm_model, weights_digest
from cl_sweeps.backbones.vit import Block, vit
from cl_sweeps.errors import SettingError

BACKBONES = {
    "mlp": "backbone=mlp backbone.width=8",
    "vit": "backbone=vit backbone.width=8 backbone.depth=2",
    "timm cnn": "backbone=timm backbone.name=test_resnet backbone.input_size=32",
    "timm vit": "backbone=timm backbone.name=test_vit backbone.input_size=32",
}


def recipe(tiny, backbone, *more):
    if "timm" in backbone:
        pytest.importorskip("timm")
    return [*(setting for setting in tiny if "backbone" not in setting), *backbone.split(), *more]


def from_timm(name, size, shape=(28, 28, 3), pretrained=False):
    pytest.importorskip("timm")
    return timm_model(
        shape=shape, classes=10, name=name, pretrained=pretrained, input_size=size, given_mean=None, given_std=None
    )


@pytest.mark.parametrize("name", BACKBONES)
def test_ider_trains_both_halves_with_capturable_operations(tiny, name):
    settings = recipe(tiny, BACKBONES[name], "method=ider", "batch_size=39", "lr=0.01")  # leaves a batch of one
    start, network = make_learner(*settings).network, learner_inside(2, *settings).network
    for part in ("first", "second", "feedback"):
        assert not torch.equal(*(next(getattr(owner, part).parameters()) for owner in (start, network)))
    images, feedback = torch.randn(3, 1, 28, 28), torch.eye(10)
    assert not torch.equal(network(images, feedback[:3]), network(images, feedback[3:6]))
    with Recorder() as recorder:
        network(images, feedback[:3]).sum().backward()
    assert [call for call in recorder.calls if needs_the_host(*call) or "scaled_dot" in str(call[0])] == []


@pytest.mark.gpu
@pytest.mark.parametrize("name", BACKBONES)
def test_graphs_equal_eager_steps(tiny, name):
    settings = recipe(tiny, BACKBONES[name], "method=ider", "device=cuda", "batch_size=12", "lr=0.01")
    assert same_state(*(train(*settings, f"graphs={graphs}").learner.network for graphs in ("true", "false")))


def test_a_vit_block_equals_torchs_encoder_layer():
    torch.manual_seed(0)
    block = Block(12, 3)
    layer = torch.nn.TransformerEncoderLayer(12, 3, 24, 0, "gelu", batch_first=True, norm_first=True)
    parts = (layer.norm1, layer.self_attn, layer.norm2, layer.linear1, layer.linear2)
    for own, theirs in zip(block.parameters(), (p for part in parts for p in part.parameters()), strict=True):
        own.data.copy_(theirs)
    tokens = torch.randn(2, 5, 12)
    torch.testing.assert_close(block(tokens), layer(tokens))


@pytest.mark.parametrize(("shape", "tokens"), [((28, 28, 1), 49), ((64, 64, 3), 64), ((17, 30, 3), 40)])
def test_vit_patches_cover_the_image(shape, tokens):
    network = vit(shape=shape, classes=3, width=8, depth=2, heads=2, patch=None)
    images = torch.randn(1, shape[2], *shape[:2], requires_grad=True)
    hidden = network.first(images)
    hidden.square().sum().backward()
    assert hidden.shape == (1, tokens, 8)
    assert images.grad.all()


@pytest.mark.parametrize(
    "name", ["test_resnet", "test_efficientnet", "test_convnext", "test_vit", "swin_tiny_patch4_window7_224"]
)
def test_the_halves_of_a_timm_model_are_the_whole(name):
    timm = pytest.importorskip("timm")
    torch.manual_seed(0)
    network = from_timm(name, 64).eval()
    torch.manual_seed(0)
    whole = timm.create_model(name, num_classes=0, **({"img_size": 64} if "vit" in name or "swin" in name else {}))
    images = torch.rand(2, 3, 64, 64)
    mean, std = (torch.tensor(whole.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = whole.eval()((images - mean) / std)
    torch.testing.assert_close(network.second(network.first(images)), expected, atol=1e-4, rtol=1e-4)
    network.add_feedback(0.1)
    assert network.train()(images[:1]).shape == (1, 10)


@pytest.mark.parametrize("benchmark", [[], ["benchmark.transform.mean=[0.2]", "benchmark.transform.std=[0.7]"]])
def test_a_timm_model_sees_its_own_size_and_normalisation(tiny, benchmark):
    learner = make_learner(*recipe(tiny, "backbone=timm backbone.name=resnet10t", "benchmark=custom", *benchmark))
    pixels = learner.bank.pixels[:2]
    config = sys.modules["timm"].models.get_pretrained_cfg("resnet10t")
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (config.mean, config.std))
    expected = (F.interpolate(pixels.permute(0, 3, 1, 2) / 255, config.input_size[1:], mode="bilinear") - mean) / std
    seen = learner.network.first[0](learner.bank.augmenter.apply(pixels, None))
    torch.testing.assert_close(seen, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        ("backbone=timm backbone.name=resnet19", "could not be loaded"),
        ("backbone=timm backbone.name=test_convnext backbone.input_size=8", "Raise backbone.input_size"),
        ("backbone=timm backbone.name=test_vit backbone.input_size=8", "backbone.input_size"),
        ("backbone=vit backbone.width=6", "multiple of backbone.heads"),
        ("backbone=vit backbone.patch=29", "larger than the 28×28 images"),
    ],
)
def test_bad_backbones_are_named(tiny, backbone, message):
    with pytest.raises(SettingError, match=message):
        make_learner(*recipe(tiny, backbone))


def test_a_missing_timm_is_named(tiny, monkeypatch):
    settings = recipe(tiny, "backbone=timm")
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(SettingError, match="pip install timm"):
        make_learner(*settings)


def test_a_timm_models_input_side_is_its_own_unless_given():
    pytest.importorskip("timm")
    assert [input_side("resnet18", None), input_side("test_vit", None), input_side("resnet18", 48)] == [224, 160, 48]
    with pytest.raises(SettingError, match="resnet19 could not be loaded"):
        input_side("resnet19", None)


def test_the_digest_of_pretrained_weights_follows_their_values(monkeypatch):
    timm = pytest.importorskip("timm")
    weights = {"fc.weight": torch.zeros(2, 2), "steps": torch.tensor(1)}
    monkeypatch.setattr(timm.models, "load_state_dict_from_hf", lambda *_, **__: weights)
    digest = weights_digest.__wrapped__
    before = digest("resnet18.a1_in1k")
    assert digest("resnet18.a1_in1k") == before
    weights["fc.weight"][0, 1] = 1e-9
    assert digest("resnet18.a1_in1k") != before
    with pytest.raises(SettingError, match="resnet19 could not be loaded"):
        digest("resnet19")


def test_pretrained_weights_are_timms():
    timm = pytest.importorskip("timm")
    try:
        network = from_timm("resnet18.a1_in1k", 64, pretrained=True)
    except SettingError as error:
        pytest.skip(f"the weights cannot be downloaded: {error}")
    whole = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    images = torch.rand(2, 3, 64, 64)
    torch.testing.assert_close(network.eval().second(network.first(images)), whole(network.first[0](images)))


def test_a_timm_model_that_has_no_two_halves_is_refused_only_for_ider():
    network = from_timm("xcit_nano_12_p16_224", 32)
    assert network(torch.rand(2, 3, 28, 28)).shape == (2, 10)
    with pytest.raises(SettingError, match=r"backbone\.name=xcit_nano_12_p16_224 cannot be cut in two"):
        network.add_feedback(0.1)
