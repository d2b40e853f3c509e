"""From the settings that choose an encoder to its card. The answer is kept, so later commands need no network."""

import math
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from cl_sweeps.data.cache import cache_folder, short_digest
from cl_sweeps.encoders.card import FOLDER, Card, cached_weights, encoders_folder, weights_file
from cl_sweeps.errors import SettingError
from cl_sweeps.files import atomic, read_json, write_json

FILE_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".npz", ".tar")
PAPERS_SIZE = 224
PAPERS_CROP = {"ranpac": 1.0, "pilot": 0.875}  # the share of the scaled image's shorter side that is kept


def choose(encoder: str, architecture: str | None, size: int | None, preprocess: str) -> Card:
    """`encoder` is a timm name, or the path of a file of weights for `architecture`."""
    path = Path(encoder).expanduser().resolve()
    if not (path.is_file() or architecture is not None or encoder.lower().endswith(FILE_SUFFIXES)):
        return remembered(encoder, None, size, preprocess)
    if not path.is_file():
        remedy = "Give its path" if architecture is None else "With encoder_architecture, give a file of weights"
        raise SettingError(f"encoder={encoder} is not a file. {remedy}.")
    if architecture is None:
        raise SettingError(
            f"encoder={encoder} is a file. Name its timm model too, as in encoder_architecture=vit_base_patch16_224."
        )
    stat = path.stat()
    return remembered(architecture, (str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns), size, preprocess)


def remembered(name: str, file: tuple[str, int, int, int] | None, size: int | None, preprocess: str) -> Card:
    memo = encoders_folder() / "cards" / f"{short_digest([name, file, size, preprocess])}.json"
    try:
        for folder in (memo.parent, cached_weights("").parent):
            folder.mkdir(parents=True, exist_ok=True)
        with FileLock(memo.parent / "lock"):
            with suppress(FileNotFoundError, ValueError):
                card = Card.model_validate(read_json(memo))
                if cached_weights(card.weights).exists():
                    return card
            card = examine(name, file and Path(file[0]), size, preprocess)
            write_json(memo, card.model_dump())
            return card
    except OSError as error:
        raise SettingError(
            f"The encoder cannot be cached ({error}). Check that {cache_folder()} is writable and has room; "
            "CL_SWEEPS_CACHE names another folder."
        ) from None


def examine(name: str, file: Path | None, size: int | None, preprocess: str) -> Card:
    from cl_sweeps.encoders import weights

    model = weights.from_hub(name) if file is None else weights.from_file(name, file)
    config = model.pretrained_cfg
    title = f"{config['architecture']}.{config['tag']}" if config.get("tag") else config["architecture"]
    steps = preprocessing(config, size, preprocess)
    digest = weights.keep(model)
    return Card(
        name=title if file is None else file.name,
        architecture=title,
        weights=digest,
        width=weights.feature_width(model, steps["channels"], steps["size"]),
        **steps,
    )


def preprocessing(config: dict[str, Any], size: int | None, preprocess: str) -> dict[str, Any]:
    """From timm's configuration of a checkpoint. The papers give a ViT its pixels from 0 to 1, unnormalised."""
    channels, *sides = config["input_size"]
    own = preprocess == "model"
    size = size or (max(sides) if own else PAPERS_SIZE)
    unnormalised = not own and config["architecture"].startswith("vit_")
    return {
        "channels": channels,
        "resize": math.floor(size / (min(config.get("crop_pct") or 0.875, 1) if own else PAPERS_CROP[preprocess])),
        "squash": own and config.get("crop_mode") == "squash",
        "size": size,
        "interpolation": config.get("interpolation", "bicubic") if own else "bicubic",
        "mean": [0.0] * channels if unnormalised else list(map(float, config["mean"])),
        "std": [1.0] * channels if unnormalised else list(map(float, config["std"])),
    }


def copy_weights(source: Path, target: Path) -> None:
    """Into the cache or into a store, unless they are there."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")), source.open("rb") as original, atomic(target) as copy:
            shutil.copyfileobj(original, copy)


def stored_weights(card: Card, store: Path) -> Path:
    """A store has its own copy, so that its models load wherever it is moved."""
    return weights_file(store / FOLDER, card.weights)
