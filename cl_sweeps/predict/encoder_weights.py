"""Where a finished run finds its encoder's tensors, which its own folder does not hold."""

from pathlib import Path

import torch

from cl_sweeps.backbones.timm_models import tensors_digest
from cl_sweeps.encoders.card import FOLDER, Card, cached_weights
from cl_sweeps.encoders.choice import remembered, stored_weights
from cl_sweeps.errors import SettingError
from cl_sweeps.files import is_whole


def holds(path: Path, card: Card) -> bool:
    if not is_whole(path):
        return False
    return tensors_digest(torch.load(path, weights_only=True, mmap=True).get("state", {})) == card.weights


def find_weights(card: Card, store: Path) -> Path:
    """The store's copy, else the cache's, else a new one from the hub. Only the very tensors of the run will do."""
    stored, cached = stored_weights(card, store), cached_weights(card.weights)
    for path in (stored, cached):
        if holds(path, card):
            return path
    reasons = [f"{path} is damaged" for path in (stored, cached) if path.exists()]
    is_timm_name = card.name == card.architecture
    if is_timm_name and not cached.exists():
        try:
            if remembered(card.name, None, card.size, "model").weights == card.weights:
                return cached
            reasons.append("timm now has other weights under that name")
        except SettingError:
            reasons.append("timm could not fetch them")
    details = f" ({'; '.join(reasons)})" if reasons else ""
    raise SettingError(
        f"This run needs the weights of encoder={card.name}, which are neither in its store nor in the cache{details}. "
        f"Copy {FOLDER}/{stored.name} from the store in which it was trained to {cached}."
    )
