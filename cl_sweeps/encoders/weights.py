"""An encoder's timm model: from the hub or the user's file at first, and from our own copy of its tensors later."""

import difflib
import logging
import sys
import warnings
from pathlib import Path
from typing import Any

import torch

from cl_sweeps.backbones.timm_models import tensors_digest
from cl_sweeps.encoders.card import FORMAT, Card, cached_weights
from cl_sweeps.errors import SettingError
from cl_sweeps.files import atomic, is_whole, refuse_later_format


def timm_package() -> Any:
    try:
        import timm
    except ModuleNotFoundError:
        raise SettingError("encoder= needs the timm package. Install it with: pip install timm") from None
    return timm


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200].rstrip(".")


def check_name(setting: str, name: str) -> None:
    """Refuse what timm's registry lacks, before timm would go to the network for it."""
    timm = timm_package()
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture) or ":" in name:
        known = timm.list_models()
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(architecture, known, 1))
        raise SettingError(f"{setting}={name} is not a timm model.{close} timm.list_pretrained() has the names.")
    tags = [known.partition(".")[2] for known in timm.list_pretrained(f"{architecture}.*")]
    if tag and not timm.models.get_arch_pretrained_cfgs(architecture).get(name):
        choices = f"Its tags are: {', '.join(tags)}" if tags else "It has no pretrained weights"
        raise SettingError(f"{setting}={name}: timm's {architecture} has no tag {tag}. {choices}.")


def create(name: str, *, pretrained: bool = False) -> Any:
    """Without a classifier, so that it returns features. The caller's random numbers are left alone."""
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        torch.default_generator.manual_seed(0)
        return timm_package().create_model(name, pretrained=pretrained, num_classes=0).eval().requires_grad_(False)


def from_hub(name: str) -> Any:
    check_name("encoder", name)
    hub_log = logging.getLogger("huggingface_hub")
    level = hub_log.level
    hub_log.setLevel(logging.CRITICAL)  # it logs each failed attempt
    try:
        return create(name, pretrained=True)
    except Exception as error:  # timm, the hub and its HTTP client each have errors of their own
        raise SettingError(
            f"The weights of encoder={name} could not be fetched ({one_line(error)}). They need a network connection "
            f"once, or a filled Hugging Face cache. Or give a file: encoder=FILE encoder_architecture={name}."
        ) from None
    finally:
        hub_log.setLevel(level)


def from_file(architecture: str, path: Path) -> Any:
    """timm's own loader lets missing tensors pass, which would leave layers at random."""
    check_name("encoder_architecture", architecture)
    model = create(architecture)
    unfit = f"encoder={path} does not hold the weights of encoder_architecture={architecture}"
    try:
        if path.suffix.lower() == ".npz":  # as Google published its ViTs
            model.load_pretrained(str(path))
            return model
        state = timm_package().models.load_state_dict(str(path))
        if convert := getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None):
            state = convert(state, model)
        missing, unexpected = model.load_state_dict(state, strict=False)
    except Exception as error:  # each file format has errors of its own
        raise SettingError(f"{unfit} ({one_line(error)}). Give a state dict under timm's names.") from None
    classifiers = model.pretrained_cfg.get("classifier") or ()
    prefixes = tuple(f"{name}." for name in ([classifiers] if isinstance(classifiers, str) else classifiers))
    if missing:
        raise SettingError(f"{unfit}: it lacks {len(missing)} of them, such as {missing[0]}.")
    if extra := [name for name in unexpected if not name.startswith(prefixes)]:
        raise SettingError(f"{unfit}: it has {len(extra)} more, such as {extra[0]}.")
    return model


def keep(model: Any) -> str:
    """Put the model's tensors in the cache, and return their digest."""
    state = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
    digest = tensors_digest(state)
    if not (path := cached_weights(digest)).exists():
        with atomic(path) as file:
            torch.save({"format": FORMAT, "state": state}, file)
    return digest


def set_size(model: Any, size: int) -> None:
    config = model.pretrained_cfg
    if config.get("fixed_input_size") and tuple(config["input_size"][1:]) != (size, size):
        if not hasattr(model, "set_input_size"):
            raise ValueError(f"it takes only {config['input_size'][1]}")
        model.set_input_size(img_size=(size, size))


def feature_width(model: Any, channels: int, size: int) -> int:
    try:
        set_size(model, size)
        (width,) = model(torch.zeros(1, channels, size, size)).shape[1:]
    except (RuntimeError, AssertionError, ValueError, ZeroDivisionError) as error:
        raise SettingError(
            f"{model.pretrained_cfg['architecture']} gives no features for images of side {size} ({one_line(error)}). "
            "Change encoder_size=, or use preprocess=model."
        ) from None
    return width


def build(card: Card, path: Path) -> Any:
    """The frozen model, on the CPU in float32, from one of our copies. It takes preprocessed images."""
    if not is_whole(path):
        raise SettingError(
            f"{path} is missing or damaged. It holds the weights of encoder={card.name}. "
            "Restore it, or delete it and repeat the command that trained the run."
        )
    content = torch.load(path, weights_only=True)
    refuse_later_format(path, content["format"], FORMAT)
    model = create(card.architecture)
    model.load_state_dict(content["state"])
    set_size(model, card.size)
    return model.eval().requires_grad_(False)
