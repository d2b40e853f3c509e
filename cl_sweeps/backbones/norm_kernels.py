"""Train-mode BatchNorm, shortcut and ReLU on CUDA, in two Triton kernels each way.

PyTorch launches about eleven for them, and at batch 32 they cost more than the convolutions. A channels_last tensor is
a (rows, channels) matrix here. Each program owns some channels of one band of rows. The first kernel leaves each
band's sums, and every program of the second adds those up in the same order, so results are deterministic.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

TILE_ROWS = tl.constexpr(128)
TILE_CHANNELS = tl.constexpr(32)
MAX_BANDS = tl.constexpr(128)
PROGRAMS = 256  # about two for each multiprocessor of a large GPU


@triton.jit
def own_channels(channels: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    columns = tl.program_id(0) * TILE_CHANNELS + tl.arange(0, TILE_CHANNELS)
    return columns, columns < channels


@triton.jit
def tile(start: tl.tensor, rows: tl.tensor, band_rows: tl.tensor, channels: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    columns, valid = own_channels(channels)
    lines = tl.program_id(1) * band_rows + start + tl.arange(0, TILE_ROWS)
    return lines[:, None] * channels + columns[None, :], (lines < rows)[:, None] & valid[None, :]


@triton.jit
def store_sums(sums: tl.tensor, first: tl.tensor, second: tl.tensor, channels: tl.tensor) -> None:
    columns, valid = own_channels(channels)
    place = sums + 2 * tl.program_id(1) * channels + columns
    tl.store(place, tl.sum(first, 0), valid)
    tl.store(place + channels, tl.sum(second, 0), valid)


@triton.jit
def total_sums(sums: tl.tensor, channels: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    columns, valid = own_channels(channels)
    bands = tl.arange(0, MAX_BANDS)[:, None]
    place, mask = sums + 2 * bands * channels + columns[None, :], (bands < tl.num_programs(1)) & valid[None, :]
    return tl.sum(tl.load(place, mask, 0.0), 0), tl.sum(tl.load(place + channels, mask, 0.0), 0)


@triton.jit(do_not_specialize=["rows"])
def forward_sums(x: tl.tensor, sums: tl.tensor, rows: tl.tensor, band_rows: tl.tensor, channels: tl.tensor) -> None:
    total = tl.zeros((TILE_ROWS, TILE_CHANNELS), tl.float32)
    squares = tl.zeros((TILE_ROWS, TILE_CHANNELS), tl.float32)
    for start in range(0, band_rows, TILE_ROWS):
        places, mask = tile(start, rows, band_rows, channels)
        values = tl.load(x + places, mask, 0.0).to(tl.float32)
        total += values
        squares += values * values
    store_sums(sums, total, squares, channels)


@triton.jit(do_not_specialize=["rows"])
def forward_apply(
    x: tl.tensor,
    shortcut: tl.tensor,
    y: tl.tensor,
    sums: tl.tensor,
    moments: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    running_mean: tl.tensor,
    running_var: tl.tensor,
    batches: tl.tensor,
    momentum: tl.tensor,
    eps: tl.tensor,
    rows: tl.tensor,
    band_rows: tl.tensor,
    channels: tl.tensor,
    relu: tl.constexpr,
) -> None:
    columns, valid = own_channels(channels)
    total, squares = total_sums(sums, channels)
    mean = total / rows
    variance = tl.maximum(squares / rows - mean * mean, 0.0, propagate_nan=tl.PropagateNan.ALL)
    inverse_std = tl.rsqrt(variance + eps)
    if tl.program_id(1) == 0:
        tl.store(moments + columns, mean, valid)
        tl.store(moments + channels + columns, inverse_std, valid)
        old_mean, old_var = tl.load(running_mean + columns, valid), tl.load(running_var + columns, valid)
        tl.debug_barrier()  # several threads hold each channel, and all must have read before one writes
        tl.store(running_mean + columns, old_mean + momentum * (mean - old_mean), valid)
        tl.store(running_var + columns, old_var + momentum * (variance * rows / (rows - 1) - old_var), valid)
        if tl.program_id(0) == 0:
            tl.atomic_add(batches, 1, sem="relaxed")
    scale = tl.load(weight + columns, valid) * inverse_std
    shift = tl.load(bias + columns, valid) - mean * scale
    for start in range(0, band_rows, TILE_ROWS):
        places, mask = tile(start, rows, band_rows, channels)
        values = tl.load(x + places, mask).to(tl.float32) * scale[None, :] + shift[None, :]
        if shortcut is not None:
            values += tl.load(shortcut + places, mask).to(tl.float32)
        if relu:
            values = tl.maximum(values, 0.0, propagate_nan=tl.PropagateNan.ALL)
        tl.store(y + places, values, mask)


@triton.jit
def backward_tile(
    grad_y: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    mean: tl.tensor,
    inverse_std: tl.tensor,
    places: tl.tensor,
    mask: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """The gradient behind the ReLU, if there is one, and the normalised input."""
    grad = tl.load(grad_y + places, mask, 0.0).to(tl.float32)
    if y is not None:
        grad = tl.where(tl.load(y + places, mask, 0.0) > 0, grad, 0.0)
    return grad, (tl.load(x + places, mask, 0.0).to(tl.float32) - mean[None, :]) * inverse_std[None, :]


@triton.jit(do_not_specialize=["rows"])
def backward_sums(
    grad_y: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    moments: tl.tensor,
    sums: tl.tensor,
    rows: tl.tensor,
    band_rows: tl.tensor,
    channels: tl.tensor,
) -> None:
    columns, valid = own_channels(channels)
    mean, inverse_std = tl.load(moments + columns, valid, 0.0), tl.load(moments + channels + columns, valid, 0.0)
    total = tl.zeros((TILE_ROWS, TILE_CHANNELS), tl.float32)
    products = tl.zeros((TILE_ROWS, TILE_CHANNELS), tl.float32)
    for start in range(0, band_rows, TILE_ROWS):
        places, mask = tile(start, rows, band_rows, channels)
        grad, normalised = backward_tile(grad_y, x, y, mean, inverse_std, places, mask)
        total += grad
        products += grad * normalised
    store_sums(sums, total, products, channels)


@triton.jit(do_not_specialize=["rows"])
def backward_apply(
    grad_y: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    moments: tl.tensor,
    sums: tl.tensor,
    weight: tl.tensor,
    grad_x: tl.tensor,
    grad_shortcut: tl.tensor,
    grad_weight: tl.tensor,
    grad_bias: tl.tensor,
    rows: tl.tensor,
    band_rows: tl.tensor,
    channels: tl.tensor,
) -> None:
    columns, valid = own_channels(channels)
    mean, inverse_std = tl.load(moments + columns, valid, 0.0), tl.load(moments + channels + columns, valid, 0.0)
    total, products = total_sums(sums, channels)
    if tl.program_id(1) == 0:
        tl.store(grad_weight + columns, products, valid)
        tl.store(grad_bias + columns, total, valid)
    scale = tl.load(weight + columns, valid) * inverse_std
    mean_grad, mean_product = total / rows, products / rows
    for start in range(0, band_rows, TILE_ROWS):
        places, mask = tile(start, rows, band_rows, channels)
        grad, normalised = backward_tile(grad_y, x, y, mean, inverse_std, places, mask)
        tl.store(
            grad_x + places, scale[None, :] * (grad - mean_grad[None, :] - normalised * mean_product[None, :]), mask
        )
        if grad_shortcut is not None:
            tl.store(grad_shortcut + places, grad, mask)


def layout(x: Tensor) -> tuple[tuple[int, int], Tensor, tuple[int, int, int]]:
    """The grid, room for each band's sums, and the kernels' size arguments."""
    channels = x.shape[1]
    rows = x.numel() // channels
    groups = triton.cdiv(channels, TILE_CHANNELS.value)
    band_rows = TILE_ROWS.value * triton.cdiv(
        rows, TILE_ROWS.value * min(MAX_BANDS.value, triton.cdiv(PROGRAMS, groups))
    )
    bands = triton.cdiv(rows, band_rows)
    return (groups, bands), x.new_empty(bands, 2, channels, dtype=torch.float32), (rows, band_rows, channels)


def dense(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)


class FusedNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, shortcut: Tensor | None, weight: Tensor, bias: Tensor, layer: nn.BatchNorm2d, relu: bool
    ) -> Tensor:
        x, shortcut = dense(x), None if shortcut is None else dense(shortcut)
        grid, sums, sizes = layout(x)
        y, moments = torch.empty_like(x), sums.new_empty(2, x.shape[1])
        running = (
            layer.running_mean,
            layer.running_var,
            layer.num_batches_tracked,
            float(layer.momentum or 0),
            layer.eps,
        )
        forward_sums[grid](x, sums, *sizes, num_warps=8)
        forward_apply[grid](x, shortcut, y, sums, moments, weight, bias, *running, *sizes, relu, num_warps=8)
        ctx.save_for_backward(x, y if relu else None, moments, weight)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
        x, y, moments, weight = ctx.saved_tensors
        grid, sums, sizes = layout(x)
        inputs = dense(grad_y), x, y, moments, sums
        grad_shortcut = torch.empty_like(x) if ctx.needs_input_grad[1] else None
        grads = torch.empty_like(x), grad_shortcut, torch.empty_like(weight), torch.empty_like(weight)
        backward_sums[grid](*inputs, *sizes, num_warps=8)
        backward_apply[grid](*inputs, weight, *grads, *sizes, num_warps=8)
        return *grads, None, None
