"""NPCL's head: a neural process with one global latent variable and one for each task. `npcl.py` trains it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HEADS = 4
QUERIES = 1024  # attended at a time, which bounds the space that a whole memory takes
MOST_KEYS = 1024  # in self-attention, whose time would otherwise grow with the square of the memory


class Gaussian(NamedTuple):
    mean: Tensor
    std: Tensor

    def sample(self, count: int) -> Tensor:
        return self.mean + self.std * torch.randn(count, self.mean.shape[-1], device=self.mean.device)

    def divergence(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other), summed over the latent dimensions and averaged over Monte Carlo passes."""
        ratio, shift = self.std / other.std, (self.mean - other.mean) / other.std
        return ((ratio.square() + shift.square() - 1) / 2 - ratio.log()).sum(dim=-1).mean()


def mlp(inputs: int, width: int, layers: int) -> nn.Sequential:
    sizes = [inputs] + [width] * (layers - 1)
    return nn.Sequential(*(part for size in sizes for part in (nn.Linear(size, width), nn.LayerNorm(width), nn.ReLU())))


def evenly_spaced(rows: Tensor, most: int) -> Tensor:
    """All rows, or `most` of them if there are more. Rows that are sorted by task keep each task's share."""
    if len(rows) <= most:
        return rows
    return rows[torch.arange(most, device=rows.device) * len(rows) // most]


class Attention(nn.Module):
    """O = Q + softmax(QKᵀ/√width)·V in each head, then O + ReLU(Linear(O)). Fused attention is not deterministic."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.scale = width**-0.5

    def forward(self, queries: Tensor, keys: Tensor | None = None, values: Tensor | None = None) -> Tensor:
        """Self-attention if only queries are given."""
        if keys is None or values is None:
            keys = values = evenly_spaced(queries, MOST_KEYS)
        q, k, v = (
            layer(rows).unflatten(1, (HEADS, -1)).transpose(0, 1)
            for layer, rows in zip((self.query, self.key, self.value), (queries, keys, values), strict=True)
        )
        parts = [part + (self.scale * part @ k.mT).softmax(dim=2) @ v for part in q.split(QUERIES, dim=1)]
        mixed = torch.cat(parts, dim=1).transpose(0, 1).flatten(1)
        return mixed + self.out(mixed).relu()


class GaussianHead(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.hidden = mlp(inputs, width, 1)
        self.mean, self.spread = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, summary: Tensor) -> Gaussian:
        hidden = self.hidden(summary)
        return Gaussian(self.mean(hidden), self.spread(hidden).exp() + 0.01)


class NeuralProcess(nn.Module):
    def __init__(self, features: int, blocks: list[slice], width: int) -> None:
        """`blocks` are each task's classes."""
        super().__init__()
        self.blocks = blocks
        self.classes = blocks[-1].stop
        self.encoder, self.value = (mlp(features + self.classes, width, 2) for _ in range(2))
        self.within_task = nn.ModuleList(nn.Sequential(Attention(width), Attention(width)) for _ in blocks)
        self.across_tasks = nn.Sequential(Attention(width), Attention(width))
        self.global_head = GaussianHead(width, width)
        self.task_heads = nn.ModuleList(GaussianHead(2 * width, width) for _ in blocks)
        self.query, self.key = (mlp(features, width, 1) for _ in range(2))
        self.cross = nn.ModuleList(Attention(width) for _ in range(2))
        self.decoder = nn.Sequential(mlp(features + 2 * width, features, 2), nn.Linear(features, self.classes))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def labelled(self, features: Tensor, labels: Tensor) -> Tensor:
        return torch.cat([features, F.one_hot(labels, self.classes).to(features.dtype)], dim=1)

    def members(self, labels: Tensor) -> dict[int, Tensor]:
        """The rows of each task that is present, by the task's position."""
        rows = (((labels >= block.start) & (labels < block.stop)).nonzero()[:, 0] for block in self.blocks)
        return {task: found for task, found in enumerate(rows) if len(found)}

    def latents(self, features: Tensor, labels: Tensor, passes: int) -> tuple[Gaussian, dict[int, Gaussian]]:
        """q_G of a labelled set, and q_j of each task in it. Each pass of q_j has its own sample of q_G."""
        encoded = self.encoder(self.labelled(features, labels))
        by_task = {task: self.within_task[task](encoded[rows]) for task, rows in self.members(labels).items()}
        overall = self.global_head(self.across_tasks(torch.cat(list(by_task.values()))).mean(dim=0))
        return overall, {
            task: self.task_heads[task](torch.cat([rows.mean(dim=0).expand(passes, -1), overall.sample(passes)], dim=1))
            for task, rows in by_task.items()
        }

    def context(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The keys and values that targets attend to."""
        return self.key(features), self.value(self.labelled(features, labels))

    def attend(self, features: Tensor, keys: Tensor, values: Tensor, dropout: float = 0) -> Tensor:
        """[h; r] for each target."""
        found, keys = F.dropout(self.query(features), dropout), F.dropout(keys, dropout)
        for attention in self.cross:
            found = attention(found, keys, values)
        return torch.cat([features, found], dim=1)

    def decode(self, targets: Tensor, latents: Tensor) -> Tensor:
        """Logits (rows, passes, classes) from [h; r] and from latents of shape (rows or 1, passes, width)."""
        shape = len(targets), latents.shape[1], -1
        return self.decoder(torch.cat([targets[:, None].expand(shape), latents.expand(shape)], dim=2))
