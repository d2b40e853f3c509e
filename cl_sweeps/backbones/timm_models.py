"""Models from timm. IDER's feedback enters after the middle one of the stages that timm lists for them.

Dropout, stochastic depth and fused attention are turned off, so that steps are reproducible and can be captured.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from cl_sweeps.backbones.network import Network
from cl_sweeps.backbones.whole import WholeNetwork, split
from cl_sweeps.errors import SettingError


def timm_model(
    *,
    shape: tuple[int, int, int],
    classes: int,
    name: str,
    pretrained: bool,
    input_size: Annotated[int, Field(ge=1, le=1024)] | None,
    given_mean: list[float] | None,
    given_std: list[float] | None,
) -> Network:
    """`given_mean` and `given_std` are what the incoming images were normalised with; None for values in [0, 1]."""
    model = create(name, pretrained, input_size)
    from timm.models import get_notrace_functions

    config = model.pretrained_cfg
    size = (input_size, input_size) if input_size else tuple(config["input_size"][1:])
    adapter = Adapter(size, (given_mean or [0.0], given_std or [1.0]), (config["mean"], config["std"]))
    images = adapter(torch.zeros(1, shape[2], *shape[:2]))
    features = rehearse(model, images, name).shape[1]
    try:
        stage = model.feature_info[(len(model.feature_info) - 1) // 2]
        first, second = split(model, stage["module"], tuple(get_notrace_functions()))
        with torch.no_grad():
            hidden = first(images)
        if not isinstance(hidden, Tensor):
            raise TypeError("its middle stage has several outputs")
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        body, reason = nn.Sequential(adapter, model), " ".join(str(error).split())
        return WholeNetwork(
            body, shape=shape, classes=classes, title=f"backbone.name={name}", uncuttable=reason
        ).train()
    channels_first = hidden.ndim == 4 and getattr(model, "output_fmt", "NCHW") == "NCHW"
    axis = 1 if channels_first and hidden.shape[1] == stage["num_chs"] else hidden.ndim - 1
    sizes = {"channels": hidden.shape[axis], "features": features, "classes": classes, "channel_axis": axis}
    network = Network(nn.Sequential(adapter, first), second, **sizes)
    network.input_pixels = size[0] * size[1]
    return network.train()


@cache
def input_side(name: str, input_size: int | None) -> int:
    """The side of the images that the model reads."""
    if input_size:
        return input_size
    with loading(name) as timm:
        if config := timm.models.get_pretrained_cfg(name):
            return max(config.input_size[1:])
    with torch.random.fork_rng(devices=[]):  # a name such as hf-hub:owner/model, or one that does not exist
        return max(create(name, False, None).pretrained_cfg["input_size"][1:])


@cache
def weights_digest(name: str) -> str:
    """A digest of the model's pretrained weights. They are downloaded unless the hub's cache has them."""
    with loading(name) as timm, torch.random.fork_rng(devices=[]):
        config = timm.models.get_pretrained_cfg(name)
        if config and config.hf_hub_id and not config.custom_load:  # this spares building the model
            file = {"filename": config.hf_hub_filename} if config.hf_hub_filename else {}
            weights = timm.models.load_state_dict_from_hf(config.hf_hub_id, **file)
        else:
            torch.default_generator.manual_seed(0)
            weights = timm.create_model(name, pretrained=True, num_classes=0).state_dict()
    return tensors_digest(weights)


def tensors_digest(weights: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for key in sorted(weights):
        digest.update(key.encode())
        digest.update(weights[key].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@contextmanager
def loading(name: str) -> Iterator[Any]:
    """Give the timm package, and turn whatever goes wrong in it into one line."""
    try:
        import timm
    except ModuleNotFoundError:
        raise SettingError("backbone=timm needs the timm package. Install it with: pip install timm") from None
    try:
        yield timm
    except Exception as error:  # timm, the hub and its HTTP client each have errors of their own
        raise SettingError(
            f"backbone.name={name} could not be loaded ({' '.join(str(error).split())}). timm.list_models() has the "
            "names. Pretrained weights need a network connection once, or a filled Hugging Face cache."
        ) from None


def create(name: str, pretrained: bool, input_size: int | None) -> Any:
    with loading(name) as timm:
        config = timm.models.get_pretrained_cfg(name)
        resized: dict[str, Any] = {"img_size": input_size} if input_size and config and config.fixed_input_size else {}
        model = timm.create_model(name, pretrained=pretrained, num_classes=0, **resized)
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0
        for attribute, off in (("fused_attn", False), ("drop_prob", 0.0), ("drop_rate", 0.0)):
            if hasattr(layer, attribute):
                setattr(layer, attribute, off)
    return model.eval()


class Adapter(nn.Module):
    """The benchmark's images at the model's size, with its normalisation and its number of channels."""

    scale: Tensor
    shift: Tensor

    def __init__(
        self, size: tuple[int, ...], given: Sequence[Sequence[float]], wanted: Sequence[Sequence[float]]
    ) -> None:
        super().__init__()
        self.size = size
        given_mean, given_std, mean, std = (torch.tensor(values).view(-1, 1, 1) for values in (*given, *wanted))
        self.register_buffer("scale", given_std / std)
        self.register_buffer("shift", (given_mean - mean) / std)

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] != self.size:
            images = F.interpolate(images, self.size, mode="bilinear", antialias=images.shape[2] > self.size[0])
        return torch.addcmul(self.shift, images, self.scale).contiguous(memory_format=torch.channels_last)


def rehearse(model: nn.Module, images: Tensor, name: str) -> Tensor:
    """The features of one image. BatchNorm layers that see 1×1 maps are made ready for batches of one on the way."""
    flat: dict[nn.Module, None] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if one_value_per_channel(inputs[0]):
            flat[layer] = None

    norms = [layer for layer in model.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]
    handles = [layer.register_forward_pre_hook(note) for layer in norms]
    try:
        with torch.no_grad():
            features = model(images)
    except (RuntimeError, AssertionError, ValueError, ZeroDivisionError) as error:
        raise SettingError(
            f"backbone.name={name} cannot take images of side {images.shape[2]} ({error}). "
            "Raise backbone.input_size, or leave it unset."
        ) from None
    for handle in handles:
        handle.remove()
    for layer in flat:
        layer.register_forward_pre_hook(use_running_statistics_if_alone)
        layer.register_forward_hook(restore_mode)
    return features


def one_value_per_channel(hidden: Tensor) -> bool:
    return hidden.numel() == hidden.shape[1]


def use_running_statistics_if_alone(layer: Any, inputs: tuple[Tensor, ...]) -> None:
    layer.was_training = layer.training
    layer.training = layer.training and not one_value_per_channel(inputs[0])


def restore_mode(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    layer.training = layer.was_training
